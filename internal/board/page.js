"use strict";
// Everything from the server goes into the page as textContent, never as markup.
const byId = id => document.getElementById(id);
const count = n => n.toLocaleString();
const sum = list => list.reduce((a, b) => a + b, 0);

function windowText(ms) {
  const [unit, size] = [["d", 864e5], ["h", 36e5], ["min", 6e4], ["s", 1e3], ["ms", 1]].find(([, size]) => ms % size === 0);
  return `${ms / size} ${unit}`;
}

// Each cell is [text, class, tooltip]. A table that has not changed is left
// alone, so that its text can be selected.
const shown = {};
function fill(id, rows) {
  if (shown[id] === (shown[id] = JSON.stringify(rows))) return;
  const table = byId(id), body = table.tBodies[0];
  body.replaceChildren();
  for (const cells of rows) {
    const row = body.insertRow();
    cells.forEach(([text, className = "", title = ""], i) => {
      const cell = Object.assign(row.insertCell(), { textContent: text, className, title });
      cell.dataset.label = table.tHead.rows[0].cells[i].textContent.trim();
    });
  }
}

function chart({ admitted, refused, stepSeconds }) {
  const svg = byId("chart"), peak = Math.max(...admitted.map((n, i) => n + refused[i])), width = 600 / admitted.length;
  svg.replaceChildren();
  admitted.forEach((_, i) => {
    let y = 100;
    for (const [kind, n] of [["admitted", admitted[i]], ["refused", refused[i]]]) {
      if (n === 0) continue;
      const height = Math.max(99 * n / peak, 1), bar = document.createElementNS(svg.namespaceURI, "rect");
      y -= height;
      for (const [name, value] of Object.entries({ class: kind, x: i * width, y, width: width * 0.8, height })) bar.setAttribute(name, value);
      bar.appendChild(document.createElementNS(svg.namespaceURI, "title")).textContent = `${count(n)} ${kind}`;
      svg.append(bar);
    }
  });
  byId("peak").textContent = peak ? `${count(peak)} in ${stepSeconds} s` : "No requests in this time";
  byId("admitted").textContent = count(sum(admitted));
  byId("refused").textContent = count(sum(refused));
}

function render(data) {
  const address = r => [r.address || "none", "text"], key = r => [r.key.slice(0, 16), "code whole", r.key];
  chart(data);
  fill("limiters", data.limiters.map(l => [
    [l.name], [l.windowMs ? `${count(l.limit)} / ${windowText(l.windowMs)}` : "", "whole"], [l.backend],
    [{ ok: "healthy", errors: "store errors", down: "store down" }[l.health], l.health], [count(l.admitted), "number"],
    [l.wouldRefuse ? `${count(l.wouldRefuse)} (dry run)` : count(l.refused), "number"],
  ]));
  fill("clients", data.clients.map(c => [address(c), [c.limiter, "text"], key(c), [count(c.refused), "number"]]));
  fill("latest", data.latest.map(r => [
    [r.method ? `${r.method} ${r.path}` : "outside HTTP", "code"],
    [new Date(r.time).toLocaleTimeString(), "whole", r.time], address(r), [r.limiter + (r.dryRun ? " (dry run)" : ""), "text"], key(r),
  ]));
}

async function poll() {
  // The query stays, since it may be what authorizes us; fetch refuses credentials in a URL.
  const url = Object.assign(new URL(location.href), { username: "", password: "" });
  url.searchParams.set("data", "");
  try {
    const response = await fetch(url, { signal: AbortSignal.timeout(5000) });
    if (!response.ok) throw new Error(`status ${response.status}`);
    render(await response.json());
    Object.assign(byId("status"), { textContent: "Live", className: "ok" });
  } catch (error) {
    Object.assign(byId("status"), { textContent: `Not updating: ${error.message}`, className: "down" });
  }
  setTimeout(poll, 2000);
}
poll();
