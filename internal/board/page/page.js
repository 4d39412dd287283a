"use strict";
// What the live figures and the look-up share. Everything from the server goes
// into the page as textContent, never as markup.
const byId = id => document.getElementById(id);
const count = n => n.toLocaleString();
const sum = list => list.reduce((a, b) => a + b, 0);

function element(tag, textContent, className = "") {
  return Object.assign(document.createElement(tag), { textContent, className });
}

// say leaves unchanged text alone, so that a screen reader does not repeat it.
function say(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text;
}

// clock gives the date too, unless it is today's.
function clock(ms) {
  const time = new Date(ms);
  if (time.toDateString() === new Date().toDateString()) return time.toLocaleTimeString();
  return time.toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
}

function lengthOf(ms) {
  const units = [["days", 864e5], ["hours", 36e5], ["min", 6e4]];
  const [unit, size] = units.find(([, size]) => ms >= 2 * size) ?? ["s", 1e3];
  return `${Math.max(Math.round(ms / size), 1)} ${unit}`;
}

// A row is a list of cells, and a cell a list of lines. A line is [text, class], an
// element, or false for none.
function fillCell(cell, lines) {
  const shape = JSON.stringify(lines);
  if (cell.shape === shape && !lines.some(line => line instanceof Element)) return; // so that its text stays selected
  cell.shape = shape;
  cell.replaceChildren(...lines.filter(Boolean).map(line => line instanceof Element ? line : element("div", ...line)));
}

function fill(id, rows) {
  const table = byId(id), body = table.tBodies[0], headings = table.tHead.rows[0].cells;
  while (body.rows.length > rows.length) body.deleteRow(-1);
  rows.forEach((cells, r) => {
    const row = body.rows[r] ?? body.insertRow();
    cells.forEach((lines, c) => {
      const cell = row.cells[c] ?? row.insertCell();
      cell.className = headings[c].className;
      cell.dataset.label = headings[c].textContent.trim();
      fillCell(cell, lines);
    });
  });
}

const statusWords = {
  401: "you are no longer signed in",
  403: "the app does not allow you this",
  429: "the app is limiting this page's own requests",
};

// ask calls the page's own address. It throws an Error whose message is for people.
async function ask(what, options = {}, timeout = 5000) {
  // The query stays, since it may be what authorizes us; fetch refuses credentials in a URL.
  const url = Object.assign(new URL(location.href), { username: "", password: "" });
  url.searchParams.set(what, "");
  const response = await fetch(url, { ...options, signal: AbortSignal.timeout(timeout) }).catch(() => null);
  if (!response) throw new Error("the app does not answer");
  const data = await response.json().catch(() => null);
  if (response.ok && data) return data;
  if (response.ok) throw new Error("the app sent another page; you may need to sign in again");
  if (options.method === "POST" && [404, 405].includes(response.status)) {
    throw new Error("the dashboard's route does not take POST; mount it with app.All or app.Use");
  }
  throw new Error(data?.problem ?? statusWords[response.status] ?? `the app answered with error ${response.status}`);
}
