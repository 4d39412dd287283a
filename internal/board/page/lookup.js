
// Looking up a customer, and blocking or unblocking them.
const storePatience = 30000;
let lookups = 0; // so that a slow answer does not replace a later one

const verdictLines = {
  blocked: ["Blocked or locked out", "bad"], refused: ["Refused: over the limit", "bad"], failed: ["Not known", "bad"],
  planUnknown: ["Depends on their plan"], allowed: ["Allowed", "good"], unlimited: ["Allowed: no limit", "good"],
  unused: ["Nothing counted", "good"],
};
const urgency = Object.keys(verdictLines);
const isStopped = s => s.verdict === "blocked" || s.verdict === "refused";
const canBlock = s => !s.dryRun && !["failed", "unlimited"].includes(s.verdict);
const canUnblock = s => !["failed", "unlimited", "unused"].includes(s.verdict);
const namesOf = standings => [...new Set(standings.map(s => s.limiter))].join(", ");

// typed sets the operator's text apart, on one line if it fits.
const typed = text => element("bdi", text, "typed");

function orderButton(label, action, text, standings) {
  const button = element("button", label);
  button.ariaLabel = `${label}: ${namesOf(standings)}`;
  button.onclick = () => confirmOrder(action, text, standings);
  return button;
}

function standingCells(s, text, now) {
  const manages = live.data?.mayManage;
  return [
    [[s.limiter, "name"], [`by ${s.countsBy}`, "quiet"], s.key && [s.key, "hash"]],
    [
      verdictLines[s.verdict],
      s.waitTo > 0 && [`until ${clock(s.waitTo)}, in ${lengthOf(s.waitTo - now)}`],
      s.error && [s.error, "quiet"],
      s.dryRun && [dryRunWords, "quiet"],
      s.private && ["Counted on this instance only", "quiet"],
    ],
    (s.uses ?? []).map(use => [use]),
    [
      manages && canUnblock(s) && orderButton(isStopped(s) ? "Unblock" : "Clear count", "unblock", text, [s]),
      manages && canBlock(s) && orderButton("Block", "block", text, [s]),
    ],
  ];
}

function summaryOf(standings) {
  const stopped = standings.filter(s => isStopped(s) && !s.dryRun);
  const unsure = standings.filter(s => s.verdict === "failed" || s.verdict === "planUnknown");
  if (stopped.length) return `is refused by ${namesOf(stopped)}`;
  if (unsure.length) return `may be refused by ${namesOf(unsure)}`;
  return standings.length ? "is refused by none of these limiters" : "is not something that any limiter counts by";
}

function showLookup(text, { now, standings = [], skipped = [] }) {
  standings.sort((a, b) => urgency.indexOf(a.verdict) - urgency.indexOf(b.verdict));
  fill("standings", standings.map(s => standingCells(s, text, now)));
  const manages = live.data?.mayManage, stopped = standings.filter(isStopped), blockable = standings.filter(canBlock);
  byId("standings").tHead.rows[0].cells[3].hidden = !manages;
  byId("everywhere").replaceChildren(...[
    manages && stopped.length > 1 && orderButton("Unblock in all", "unblock", text, stopped),
    manages && blockable.length > 1 && orderButton("Block in all", "block", text, blockable),
  ].filter(Boolean));
  const details = byId("skipped");
  details.hidden = skipped.length === 0;
  details.firstChild.textContent = `Limiters that cannot look this up: ${skipped.length}`;
  details.lastChild.replaceChildren(...skipped.map(s => element("li", `${s.limiter}: ${s.why}`)));
}

async function lookUp(text, before = "") {
  const turn = ++lookups;
  say("found", `${before}Looking…`);
  let found = {}, summary; // a list of pieces
  try {
    found = await ask("lookup", { headers: { "X-Limiter-Lookup": encodeURIComponent(text) } }, storePatience);
    summary = [`At ${clock(found.now)}, `, typed(text), ` ${summaryOf(found.standings ?? [])}.`];
  } catch (error) {
    summary = [`The look-up failed: ${error.message}.`];
  }
  if (turn !== lookups) return;
  showLookup(text, found);
  byId("found").replaceChildren(before, ...summary);
}

function confirmOrder(action, text, standings) {
  const blocks = action === "block", verb = blocks ? "Block" : "Unblock";
  byId("question").replaceChildren(`${verb} `, typed(text), "?");
  say("effect", blocks
    ? `Their requests will be refused by ${namesOf(standings)}. This is logged.`
    : `This ends any block, and sets their count to zero, in ${namesOf(standings)}. This is logged.`);
  say("proceed", verb);
  byId("length-row").hidden = !blocks;
  byId("proceed").onclick = () => {
    byId("confirm").close();
    byId("found").focus();
    sendOrder({ action, text, limiters: standings.map(s => s.id), seconds: Number(byId("length").value) });
  };
  byId("confirm").showModal();
  byId("cancel").focus();
}

async function sendOrder(order) {
  const headers = { "Content-Type": "application/json", "X-Limiter-Order": "1" };
  let result = order.action === "block" ? "Blocked. " : "Unblocked. ";
  try {
    await ask("order", { method: "POST", headers, body: JSON.stringify(order) }, storePatience);
  } catch (error) {
    result = `That failed: ${error.message}. `;
  }
  lookUp(order.text, result);
}

byId("cancel").onclick = () => byId("confirm").close();
byId("lookup").onsubmit = event => {
  event.preventDefault();
  lookUp(byId("who").value.trim());
};
