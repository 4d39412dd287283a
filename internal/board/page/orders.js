
// Changing a key. An order says beforehand what it will reach, and afterwards what happened.
const actions = {
  block: { verb: "Block", question: "Block", done: "Blocked", effect: "These requests will be refused:" },
  unblock: { verb: "Lift", question: "Lift the block on", done: "Lifted", effect: "This ends a block or a lockout, and keeps the counts, in:" },
  reset: { verb: "Clear", question: "Clear the counts of", done: "Cleared", effect: "This sets every count to zero, and ends any block, lockout or grant, in:" },
  grant: { verb: "Grant", question: "Grant more to", done: "Granted", effect: "This raises one limit until its window or period ends:" },
};
// An instance that cannot reach a key changes nothing, and answers with outOfReach. The next may be able to.
const outOfReach = 409, mostTries = 20;

const pathWords = row => row.paths ? ` (${row.paths.join("; ")})` : "";

function listOf(lines) {
  const list = document.createElement("ul");
  list.append(...[...new Set(lines.filter(Boolean))].map(line => element("li", line)));
  return list;
}

function reachWords(row, { action, use, rows }) {
  const twins = rows.filter(other => other.id === row.id).length;
  return sentences(
    action === "block" ? `${row.limiter}, by ${row.countsBy}${pathWords(row)}.` : `${row.limiter}${use ? `, ${use.limit}` : ""}.`,
    twins > 1 && `${twins} keys.`,
    row.home && `Only on ${row.home}, until it restarts.`,
  );
}

function blockCaveats({ rows, others }) {
  const empty = rows.filter(row => row.empty), untouched = others.filter(other => !rows.some(row => row.limiter === other.limiter));
  return [
    element("p", "So will those of anyone who shares the key, as an office shares an address or colleagues share a quota."),
    element("p", "What stays open:"),
    listOf([
      untouched.length ? `Every other path. This adds no block to ${namesOf(untouched)}.` : "Every other path.",
      rows.some(row => row.countsBy.includes("session")) && "A new sign-in, which gets a new session.",
      "The same customer under any other key, such as another address or account.",
    ]),
    element("p", empty.length ? `Nothing is counted for this key in ${namesOf(empty)}. Unless the app spells it exactly so, the block will stop nobody.` : "", "notice"),
  ];
}

function confirmOrder(order) {
  const { verb, question, effect } = actions[order.action], blocks = order.action === "block";
  byId("order").reset();
  byId("question").replaceChildren(`${question} `, typed(order.subject), "?");
  byId("effect").replaceChildren(element("p", effect), listOf(order.rows.map(row => reachWords(row, order))), ...(blocks ? blockCaveats(order) : []));
  byId("for-block").disabled = !blocks;
  byId("for-grant").disabled = order.action !== "grant";
  say("kept", blocks ? "Your name and the reason are logged, and shown in the list of blocks." : "Your name and the reason are logged.");
  say("proceed", verb);
  byId("order").onsubmit = event => {
    event.preventDefault();
    byId("confirm").close();
    carryOut(order);
  };
  byId("confirm").showModal();
  byId("cancel").focus();
}

async function send({ action, text, rows, use }) {
  const body = JSON.stringify({
    action, text, keys: rows.map(({ id, limiter, key, home, stray }) => ({ id, limiter, key, home, stray })), limit: use?.id,
    seconds: Number(byId("length").value), amount: Number(byId("amount").value), reason: byId("reason").value,
  });
  const headers = { "Content-Type": "application/json", "X-Limiter-Order": "1" };
  for (let tries = 1; ; tries++) {
    try {
      return await ask("order", { method: "POST", headers, body }, storePatience);
    } catch (error) {
      if (error.status !== outOfReach || tries === mostTries) throw error;
    }
  }
}

function resultLine({ limiter, outcome, detail }, action) {
  const start = { done: actions[action].done, "not done": "Not done", "in doubt": "Not confirmed" }[outcome];
  return element("p", sentences(`${start} in ${limiter}.`, detail), outcome === "done" ? "" : "bad");
}

// failureWords does not claim that an order failed if only its answer was lost.
function failureWords(error) {
  return error.status < 500 ? `Nothing was changed: ${error.message}.` : `It is not known whether that took effect: ${error.message}.`;
}

async function carryOut(order) {
  const receipt = byId(order.receipt), began = Date.now();
  say(order.receipt, "Sending…");
  receipt.focus();
  const progress = setInterval(() => say(order.receipt, `Waiting for an answer, for ${lengthOf(Date.now() - began)} so far…`), 1000);
  let lines;
  try {
    const { results, unshared } = await send(order);
    lines = results.map(result => resultLine(result, order.action));
    if (unshared) lines.push(element("p", "Other instances do not list it yet, because the dashboard's store failed."));
  } catch (error) {
    lines = [element("p", failureWords(error), "bad")];
  }
  clearInterval(progress);
  receipt.replaceChildren(...lines);
  updateBlocks();
  if (lookedUp) lookUp(lookedUp);
}

byId("cancel").onclick = () => byId("confirm").close();
