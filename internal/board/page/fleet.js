
// Whose traffic the page shows, and the state of the instances and their stores.
const reporting = () => live.data.instances.filter(i => !i.quiet);
const isShared = data => data.scope === "fleet" || data.scope === "children";
const storesIn = state => (live.data?.stores ?? []).filter(s => s.state === state);

function someOf(names) {
  return names.slice(0, 3).join(", ") + (names.length > 3 ? ` and ${count(names.length - 3)} more` : "");
}

const seenBy = names => names.length > 1 && names.length === reporting().length ? `all ${count(names.length)} instances` : someOf(names);

// whereWords follows "No refusals". It does not vouch for an instance that has gone quiet.
function whereWords() {
  const { instances, name, scope, unread } = live.data, heard = reporting().length;
  const shown = heard > 1 ? `on the ${count(heard)} instances that report` : `on ${name}`;
  return scope === "fleet" && !unread && heard === instances.length ? shown : `${shown}. Other instances were not checked`;
}

function scopeWords({ scope, name, unread, instances }) {
  const shown = instances.length > 1 ? counted(instances.length, "instance") : `one instance, ${name}`;
  if (unread) return `This page shows only ${shown}, because the others' figures cannot be read: ${unread}.`;
  return {
    fleet: `This page shows every instance that reports to the dashboard's store: ${count(reporting().length)} now.`,
    process: `This page shows only one instance, ${name}. Any other has its own traffic and its own list of blocks.`,
    children: "This page shows only this machine, with all the app's Prefork processes. Any other machine has its own traffic.",
    child: `This page shows only one Prefork process, ${name}, because they cannot share memory on this machine.`,
  }[scope];
}

function warningWords({ instances, unshared, unread, name }) {
  const quiet = instances.filter(i => i.quiet).map(i => i.name), different = reporting().filter(i => i.differs).map(i => i.name);
  return sentences(
    [...new Set(storesIn("down").flatMap(s => s.meanwhile ?? []))],
    unshared && !unread && `${name} cannot share its figures: ${unshared}.`,
    quiet.length > 0 && `Gone quiet: ${someOf(quiet)}. Anything served there since is missing, and the last figures from there still count.`,
    different.length > 0 && `The limits differ on ${someOf(different)}, as they do during a deploy.`,
  );
}

function outageWords(s) {
  const where = isShared(live.data) ? ` for ${seenBy(s.instances)}` : "";
  return `${s.name} is down${where}${s.since ? `, since ${clock(s.since)}` : ""}.`;
}

// troubleStatus takes the place of "Live".
function troubleStatus() {
  if (storesIn("down").length) return "Store down";
  if (storesIn("failing").length) return "Store failing";
  return live.data?.unread || live.data?.unshared ? "Incomplete" : null;
}

function instanceCells(i) {
  return [
    [[i.name, "name"]],
    [i.quiet ? [`Quiet since ${clock(i.time)}`, "bad"] : ["Reporting", "good"], i.differs && ["Has different limits", "bad"]],
    [[clock(i.started)]], [[count(i.admitted)]], [[count(i.refused)]],
  ];
}

const stateLines = {
  local: ["Working", "good"], working: ["Working", "good"], unasked: ["Not checked yet", "quiet"],
  failing: ["Its last call failed", "bad"], down: ["Down", "bad"],
};

function storeCells(s) {
  const heard = s.heard ? `${clock(s.heard)}, ${lengthOf(live.data.now - s.heard)} ago` : "None yet";
  return [[[s.name, "name"]], [stateLines[s.state] ?? [s.state]], [[seenBy(s.instances)]], [[s.state === "local" ? "It is part of the app" : heard]]];
}

function outageCells(o) {
  const end = o.end ? [`${clock(o.end)}, after ${lengthOf(o.end - o.began)}`] : ["Not yet", "bad"];
  return [[[o.store, "name"]], [[clock(o.began)]], [end], [[someOf(o.instances)]], [[o.cause, "code"]]];
}

function noteRestart(before, data) {
  if (!before || before.id === data.id || isShared(data)) return;
  say("restart-text", `The app has restarted, or another instance answered. The figures now start from ${clock(data.instances[0].started)}.`);
  byId("restart").hidden = false;
}

function drawFleet() {
  const data = live.data;
  say("banner", sentences(storesIn("down").map(outageWords)));
  say("sharing", scopeWords(data));
  byId("sharing").className = data.scope === "fleet" && !data.unread ? "quiet" : "notice";
  say("warnings", warningWords(data));
  byId("fleet").hidden = !isShared(data);
  const unusualFirst = (a, b) => (b.quiet || b.differs) - (a.quiet || a.differs);
  fill("instances", [...data.instances].sort(unusualFirst).map(instanceCells));
  fill("stores", (data.stores ?? []).map(storeCells));
  fill("outages", (data.outages ?? []).map(outageCells));
}
