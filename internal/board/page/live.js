
// The live figures.
const live = { data: null, updated: 0, paused: false, problem: "", bar: null };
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

const atLeast = (n, unsure) => (unsure ? "at least " : "") + count(n);

function limiterCells(l) {
  const all = reporting().length;
  return [
    [
      [l.name, "name"], l.off && ["Off", "bad"], l.dryRun && [dryRunWords, "quiet"],
      l.instances < all && [`On ${count(l.instances)} of ${counted(all, "instance")}`, "bad"],
    ],
    (l.limits ?? []).map(limit => [limit]),
    [[l.countsBy || "Not known"]],
    l.paths?.map(path => [path, "code"]) ?? [["None seen yet", "quiet"]],
    [[l.store || "Not known yet"]],
    [
      [count(l.admitted + l.wouldRefuse)],
      l.unlimited > 0 && [`and ${count(l.unlimited)} with no limit`, "quiet"],
      l.noKey > 0 && [`and ${count(l.noKey)} with no key`, "quiet"],
    ],
    [
      [count(l.refused)],
      l.wouldRefuse > 0 && [`would be ${count(l.wouldRefuse)}`, "quiet"],
      l.unavailable > 0 && [`${count(l.unavailable)} got a 503`, "unavailable"],
    ],
  ];
}

function keyCells(k) {
  const sources = k.sources ?? [], others = k.refusals - sum(sources.map(s => s.refusals));
  const several = sources.length > 1 || others > 0, unsure = live.data.atLeast;
  const lines = sources.flatMap(s => [addressLine(s.address), several && [`${atLeast(s.refusals, unsure)} from there`, "quiet"]]);
  return [
    [...lines, others > 0 && [`${count(others)} more, whose addresses are not shown`, "quiet"]],
    [[k.limiter], outcomeLines[k.outcome]], [[k.key, "hash"]], [[atLeast(k.refusals, unsure)]],
  ];
}

function waitLines(waitTo, now) {
  if (!waitTo) return [["No set time", "quiet"]];
  return [[clock(waitTo)], [waitTo > now ? `in ${lengthOf(waitTo - now)}` : "over", "quiet"]];
}

function refusalCells(r, times, now) {
  return [
    [r.request ? [r.request, "code"] : ["Not a web request", "quiet"]],
    [addressLine(r.address), [r.key, "hash"]],
    [[r.limiter], [r.limit, "quiet"], r.blocked && ["Blocked or locked out", "bad"], outcomeLines[r.outcome]],
    [[clock(r.time)], clock(r.first) !== clock(r.time) && [`first ${clock(r.first)}`, "quiet"]],
    waitLines(r.waitTo, now),
    [[times]],
  ];
}

function leftOutWords(rows, leftOut, period) {
  if (leftOut > 0) return `These rows leave out ${counted(leftOut, "refusal")} of the last 5 minutes.`;
  return rows ? "" : `No refusals in ${period} ${whereWords()}.`;
}

function render(data) {
  noteRestart(live.data, data);
  live.data = data;
  live.updated = Date.now();
  drawFleet();
  drawChart();
  drawBlocks();
  const limiters = data.limiters ?? [], ids = limiters.map(l => l.id);
  fill("limiters", limiters.sort((a, b) => ids.indexOf(a.id) - ids.indexOf(b.id)).map(limiterCells)); // a limiter's setups go together
  fill("keys", (data.keys ?? []).map(keyCells));
  fill("latest", (data.latest ?? []).map(r => refusalCells(r, atLeast(r.count, data.atLeast), data.now)));
  say("unlisted", data.unlisted ? `${count(data.unlisted)} more limiters do not fit in this list.` : "");
  say("keys-note", leftOutWords(data.keys, data.notInKeys, "this time"));
  say("latest-note", leftOutWords(data.latest, data.notInLatest, "the last 24 hours"));
}

function showStatus() {
  const last = live.updated ? ` The last update was at ${clock(live.updated)}.` : "";
  let [status, notice] = [troubleStatus() ?? "Live", ""];
  if (live.paused) [status, notice] = ["Paused", `This page is paused.${last}`];
  else if (live.problem) [status, notice] = ["Not updating", `This page is not updating, because ${live.problem}.${last} It keeps trying.`];
  Object.assign(byId("status"), { textContent: status, className: status === "Live" ? "good" : "bad" });
  say("stale", notice);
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

async function poll(refresh, pause) {
  if (!live.paused) await refresh();
  setTimeout(poll, pause, refresh, pause);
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
poll(update, 1500);
