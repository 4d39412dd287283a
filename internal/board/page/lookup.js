
// Looking up a customer.
let lookedUp = "";
let lookups = 0; // so that a slow answer does not replace a later one

const verdictLines = {
  blocked: ["Blocked", "bad"], lockedOut: ["Locked out", "bad"], refused: ["Refused: over the limit", "bad"], failed: ["Not known", "bad"],
  planUnknown: ["Depends on their plan"], allowed: ["Allowed", "good"], unlimited: ["Allowed: no limit", "good"],
  exempt: ["Exempt: never limited", "good"], unused: ["Nothing counted"],
};
const urgency = Object.keys(verdictLines);
const canLift = s => s.verdict === "blocked" || s.verdict === "lockedOut";
const namesOf = rows => [...new Set(rows.map(s => s.limiter))].join(", ");

// typed sets the operator's text apart, on one line if it fits.
const typed = text => element("bdi", text, "typed");

// orderButton returns a line for fillCell. found is the look-up that has the rows.
function orderButton(label, action, rows, found, use) {
  const others = [...found.standings.filter(s => !rows.includes(s)), ...found.skipped];
  const order = { action, text: found.text, subject: found.text, rows, others, use, receipt: "receipt" };
  return live.data?.mayManage && { label, name: use?.limit ?? namesOf(rows), order };
}

function standingCells(s, found) {
  const useLines = use => [[use.limit, "quiet"], [use.figures], use.grantable && orderButton("Grant more", "grant", [s], found, use)];
  return [
    [[s.limiter, "name"], s.countsBy && [`by ${s.countsBy}`, "quiet"], [s.key, "hash"]],
    [
      verdictLines[s.verdict],
      s.waitTo > 0 && [`until ${clock(s.waitTo)}, in ${lengthOf(s.waitTo - found.now)}`],
      s.error && [s.error, "quiet"],
      s.dryRun && [dryRunWords, "quiet"],
      s.fromRecord && ["allowed", "refused"].includes(s.verdict) && ["By the limits of their last counted request", "quiet"],
      s.home && [`In the memory of ${s.home} only`, "quiet"],
    ],
    (s.uses ?? []).flatMap(useLines),
    [
      canLift(s) && orderButton("Lift", "unblock", [s], found),
      !s.empty && s.verdict !== "failed" && orderButton("Clear counts", "reset", [s], found),
      s.blockable && orderButton("Block", "block", [s], found),
    ],
  ];
}

// verdictWords follows the typed text. It speaks only of limiters that gave an answer.
function verdictWords({ standings, lostHash }) {
  const stopped = standings.filter(s => (canLift(s) || s.verdict === "refused") && !s.dryRun);
  const unsure = standings.filter(s => s.verdict === "failed" || s.verdict === "planUnknown");
  if (stopped.length) return `is refused by ${namesOf(stopped)}.`;
  if (unsure.length) return `may be refused by ${namesOf(unsure)}.`;
  if (lostHash && standings.every(s => s.empty)) return "has no record here.";
  return standings.length ? `is not being refused by ${namesOf(standings)}.` : "could not be checked.";
}

function caveatWords({ standings, skipped, refusals, range, lostHash, atLeast: unsure }) {
  const stopped = refusals.filter(r => r.outcome !== "would_refuse"), times = sum(stopped.map(r => r.recent));
  const inMemory = standings.filter(s => s.home);
  return sentences(
    times > 0 && `Refusals in the last 5 minutes: ${atLeast(times, unsure)}, by ${namesOf(stopped)}.`,
    skipped.length > 0 && `${counted(skipped.length, "limiter")} could not be checked.`,
    inMemory.length > 0 && `Any other instance has its own counts for ${namesOf(inMemory)}, which were not checked.`,
    range && "A range of addresses cannot be looked up or blocked.",
    lostHash && "If this is a key's hash, its record has expired, or is in another instance's memory or in a store that is down.",
  );
}

function showLookup(found) {
  const { standings, skipped, refusals } = found;
  standings.sort((a, b) => urgency.indexOf(a.verdict) - urgency.indexOf(b.verdict));
  fill("standings", standings.map(s => standingCells(s, found)));
  byId("standings").tHead.rows[0].cells[3].hidden = !live.data?.mayManage;
  const liftable = standings.filter(canLift), blockable = standings.filter(s => s.blockable);
  fillCell(byId("everywhere"), [
    liftable.length > 1 && orderButton("Lift in all of these", "unblock", liftable, found),
    blockable.length > 1 && orderButton("Block in all of these", "block", blockable, found),
  ]);
  const details = byId("skipped");
  details.hidden = skipped.length === 0;
  details.firstChild.textContent = `Not checked: ${namesOf(skipped)}`;
  details.lastChild.replaceChildren(...skipped.map(s => element("li", `${s.limiter}: ${s.why}`)));
  fill("theirs", refusals.map(r => refusalCells(r, atLeast(r.recent, found.atLeast), found.now)));
}

async function lookUp(text) {
  const turn = ++lookups, found = { text, standings: [], skipped: [], refusals: [] };
  lookedUp = text;
  say("found", "Looking…");
  showLookup(found);
  let summary; // a list of pieces
  try {
    Object.assign(found, await ask("lookup", { headers: { "X-Limiter-Lookup": encodeURIComponent(text) } }, storePatience));
    summary = [`At ${clock(found.now)}, `, typed(text), ` ${sentences(verdictWords(found), caveatWords(found))}`];
  } catch (error) {
    summary = [`The look-up failed: ${error.message}.`];
  }
  if (turn !== lookups) return;
  showLookup(found);
  byId("found").replaceChildren(...summary);
}

byId("lookup").onsubmit = event => {
  event.preventDefault();
  say("receipt", "");
  lookUp(byId("who").value.trim());
};
