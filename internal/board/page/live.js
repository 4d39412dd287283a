
// The live figures.
const live = { data: null, updated: 0, paused: false, problem: "", bar: null };

const sharingWords = {
  process: "This is the traffic of the process that answered. Other instances of the app have their own.",
  children: "This is the traffic of all the app's Prefork processes on this machine. Other machines have their own.",
  child: "This is the traffic of one Prefork process only, because they cannot share memory on this machine.",
};
const kinds = ["admitted", "refused", "unavailable"];

function drawChart() {
  const data = live.data, svg = byId("chart"), bars = data.admitted.length, width = 600 / bars;
  const totals = data.admitted.map((_, i) => sum(kinds.map(kind => data[kind][i]))), peak = Math.max(...totals);
  const rect = attributes => {
    const shape = svg.appendChild(document.createElementNS(svg.namespaceURI, "rect"));
    for (const [name, value] of Object.entries(attributes)) shape.setAttribute(name, value);
  };
  svg.replaceChildren();
  if (live.bar !== null) rect({ class: "chosen", x: live.bar * width, y: 0, width: width * 0.8, height: 100 });
  totals.forEach((_, i) => {
    let y = 100;
    for (const kind of kinds.filter(kind => data[kind][i] > 0)) {
      const height = Math.max(98 * data[kind][i] / peak, 1);
      y -= height;
      rect({ class: kind, x: i * width, y, width: width * 0.8, height });
    }
  });
  for (const kind of kinds) say(kind, count(sum(data[kind])));
  byId("unavailable").parentNode.hidden = sum(data.unavailable) === 0;
  say("readout", live.bar === null ? peakWords(peak) : barWords(live.bar));
}

function peakWords(peak) {
  return peak ? `Tallest bar: ${count(peak)} in ${live.data.stepSeconds} s` : "No requests in this time";
}

function barWords(i) {
  const data = live.data, step = data.stepSeconds * 1000;
  const start = (Math.floor(data.now / step) - (data.admitted.length - 1 - i)) * step;
  return `${clock(start)}: ${count(data.admitted[i])} admitted, ${count(data.refused[i])} refused` +
    (data.unavailable[i] ? `, ${count(data.unavailable[i])} got a 503` : "");
}

// chooseBar takes a place from 0 to the number of bars, or null for none.
function chooseBar(place) {
  if (!live.data) return;
  live.bar = place === null ? null : Math.min(Math.max(Math.floor(place), 0), live.data.admitted.length - 1);
  drawChart();
}

function pointAtBar(event) {
  const box = byId("chart").getBoundingClientRect();
  chooseBar(live.data?.admitted.length * (event.clientX - box.left) / box.width);
}

const dryRunWords = "Dry run: nothing is refused";
const outcomeLines = { would_refuse: ["Dry run: let through", "quiet"], unavailable: ["503: the store failed", "unavailable"] };
const addressLine = address => address ? [address, "address"] : ["No address", "quiet"];

function limiterCells(l) {
  return [
    [[l.name, "name"], l.off && ["Off", "bad"], l.dryRun && [dryRunWords, "quiet"]],
    (l.limits ?? []).map(limit => [limit]),
    [[l.countsBy || "Not known"]],
    l.paths?.map(path => [path, "code"]) ?? [["None seen yet", "quiet"]],
    [[l.store || "Not known yet"]],
    [[count(l.admitted + l.wouldRefuse)], l.noKey > 0 && [`and ${count(l.noKey)} with no key`, "quiet whole"]],
    [
      [count(l.refused)],
      l.wouldRefuse > 0 && [`would be ${count(l.wouldRefuse)}`, "quiet whole"],
      l.unavailable > 0 && [`${count(l.unavailable)} got a 503`, "unavailable whole"],
    ],
  ];
}

function keyCells(k) {
  const sources = k.sources ?? [], others = k.refusals - sum(sources.map(s => s.refusals));
  const several = sources.length > 1 || others > 0;
  const lines = sources.flatMap(s => [addressLine(s.address), several && [`${count(s.refusals)} from there`, "quiet"]]);
  return [
    [...lines, others > 0 && [`${count(others)} more, from addresses not kept`, "quiet"]],
    [[k.limiter], outcomeLines[k.outcome]], [[k.key, "hash"]], [[count(k.refusals)]],
  ];
}

function waitLines(waitTo, now) {
  if (!waitTo) return [["No set time", "quiet"]];
  return [[clock(waitTo), "whole"], [waitTo > now ? `in ${lengthOf(waitTo - now)}` : "over", "quiet"]];
}

function refusalCells(r) {
  return [
    [r.request ? [r.request, "code"] : ["Not a web request", "quiet"]],
    [addressLine(r.address), [r.key, "hash"]],
    [[r.limiter], [r.limit, "quiet"], r.blocked && ["Blocked or locked out", "bad"], outcomeLines[r.outcome]],
    [[clock(r.time), "whole"], clock(r.first) !== clock(r.time) && [`first ${clock(r.first)}`, "quiet whole"]],
    waitLines(r.waitTo, live.data.now),
    [[count(r.count)]],
  ];
}

const stateLines = {
  local: ["Working", "good"], working: ["Working", "good"], unasked: ["Not asked yet", "quiet"],
  failing: ["Its last call failed", "bad"], down: ["Down", "bad"],
};

function storeCells(s) {
  const heard = s.heard ? `${clock(s.heard)}, ${lengthOf(live.data.now - s.heard)} ago` : "Never";
  return [[[s.name, "name"]], [stateLines[s.state]], [[s.state === "local" ? "It is part of the app" : heard]]];
}

function outageCells(o) {
  const end = o.end ? [`${clock(o.end)}, after ${lengthOf(o.end - o.began)}`] : ["Not yet", "bad"];
  return [[[o.store, "name"]], [[clock(o.began), "whole"]], [end], [[o.cause, "code"]]];
}

function outageWords(s) {
  const meanwhile = (s.meanwhile ?? []).map(m => ` For ${m.limiters.join(", ")}, ${m.does}.`);
  return `${s.name} is down${s.since ? `, since ${clock(s.since)}` : ""}.${meanwhile.join("")}`;
}

function render(data) {
  if (live.data && live.data.started !== data.started) {
    say("restart-text", `The app has restarted, or another instance answered. The figures now start from ${clock(data.started / 1000)}.`);
    byId("restart").hidden = false;
  }
  live.data = data;
  live.updated = Date.now();
  const down = (data.stores ?? []).filter(s => s.state === "down");
  say("banner", down.map(outageWords).join(" "));
  byId("banner").hidden = down.length === 0;
  say("sharing", `Each request counts once, by its final answer. ${sharingWords[data.sharing]}`);
  say("unlisted", data.unlisted ? `${count(data.unlisted)} more limiters do not fit in this list.` : "");
  drawChart();
  const tables = { limiters: limiterCells, keys: keyCells, latest: refusalCells, stores: storeCells, outages: outageCells };
  for (const [id, cellsOf] of Object.entries(tables)) fill(id, (data[id] ?? []).map(cellsOf));
}

function showStatus() {
  const last = live.updated ? ` The last update was at ${clock(live.updated)}.` : "";
  let [status, notice] = ["Live", ""];
  if (live.paused) [status, notice] = ["Paused", `This page is paused.${last}`];
  else if (live.problem) [status, notice] = ["Not updating", `This page is not updating, because ${live.problem}.${last} It keeps trying.`];
  Object.assign(byId("status"), { textContent: status, className: notice ? "bad" : "good" });
  say("stale", notice);
  byId("stale").hidden = !notice;
  say("pause", live.paused ? "Resume" : "Pause");
}

async function update() {
  try {
    const data = await ask("data");
    if (!live.paused) render(data);
    live.problem = "";
  } catch (error) {
    live.problem = error.message;
  }
  showStatus();
}

async function poll() {
  if (!live.paused) await update();
  setTimeout(poll, 2000);
}

byId("pause").onclick = () => {
  live.paused = !live.paused;
  if (live.paused) showStatus(); else update();
};
byId("dismiss").onclick = () => {
  byId("restart").hidden = true;
  byId("pause").focus();
};
Object.assign(byId("chart"), {
  onpointermove: pointAtBar,
  onpointerdown: pointAtBar,
  onpointerleave: event => event.pointerType === "mouse" && chooseBar(null),
  onblur: () => chooseBar(null),
  onkeydown: event => {
    const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (move) chooseBar((live.bar ?? live.data?.admitted.length) + move);
  },
});
poll();
