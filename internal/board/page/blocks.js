
// Who is blocked now.
let blockList = { unread: "" };

function blockCells(b) {
  const order = { action: "unblock", subject: b.key, rows: [b], receipt: "lifted" };
  return [
    [[b.limiter, "name"], [b.key, "hash"], b.home && [`On ${b.home} only`, "quiet"], b.dryRun && [dryRunWords, "quiet"]],
    [[clock(b.since)]],
    [
      ...waitLines(b.until, blockList.now),
      b.changed && ["Changed since by someone else", "quiet"],
      b.unchecked && [`Not confirmed. ${b.unchecked}`, "bad"],
    ],
    [b.by ? [b.by] : ["The app's code", "quiet"]],
    [b.reason ? [b.reason] : ["None given", "quiet"]],
    [live.data.mayManage && { label: "Lift", name: `${b.limiter} ${b.key}`, order }],
  ];
}

function drawBlocks() {
  if (!live.data) return;
  const { blocks = [], cut, unread, now } = blockList;
  fill("blocks", blocks.map(blockCells));
  byId("blocks").tHead.rows[0].cells[5].hidden = !live.data.mayManage;
  say("blocks-missing", sentences(
    unread && `This list may be wrong or incomplete, because it cannot be read: ${unread}.`,
    cut && "This list is cut short. Blocks that did not fit still hold, and a look-up finds them.",
  ));
  const through = { fleet: "any instance", children: "this machine since the app started" }[live.data.scope] ?? `${live.data.name} since it started`;
  say("blocks-note", sentences(
    now && !unread && !blocks.length && "None is listed.",
    `The list has the blocks made through ${through}. It has no lockouts, and no blocks by a program that lacks this dashboard. A look-up finds those.`,
  ));
}

async function updateBlocks() {
  const list = await ask("blocks", {}, storePatience).catch(error => ({ ...blockList, unread: error.message }));
  if (live.paused) return;
  blockList = list;
  drawBlocks();
}

poll(updateBlocks, 2500);
