"use strict";
// What the other scripts share. Everything from the server goes
// into the page as textContent, never as markup.
const byId = id => document.getElementById(id);
const count = n => n.toLocaleString();
const sum = list => list.reduce((a, b) => a + b, 0);
const counted = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
const sentences = (...all) => all.flat().filter(Boolean).join(" ");

// element lets a word be broken only if it is too long for a column.
function element(tag, textContent, className = "") {
  const made = Object.assign(document.createElement(tag), { textContent, className });
  made.classList.toggle("long", /\S{29}/.test(textContent));
  return made;
}

// say leaves unchanged text alone, so that a screen reader does not repeat it.
function say(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text;
}

// clock gives the date too, unless it is today's.
function clock(ms) {
  const time = new Date(ms + 50); // or a wait that ends at midnight could show a second early
  if (time.toDateString() === new Date().toDateString()) return time.toLocaleTimeString();
  return time.toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
}

function lengthOf(ms) {
  const units = [["days", 864e5], ["hours", 36e5], ["min", 6e4]];
  const [unit, size] = units.find(([, size]) => ms >= 2 * size) ?? ["s", 1e3];
  return `${Math.max(Math.round(ms / size), 1)} ${unit}`;
}

// A row is a list of cells, and a cell a list of lines. A line is [text, class], a
// button as { label, name, order }, or false for none.
function fillCell(cell, lines) {
  const shape = JSON.stringify(lines);
  if (cell.shape === shape) return; // so that it keeps its selection and its focus
  cell.shape = shape;
  cell.replaceChildren(...lines.filter(Boolean).map(line => line.order ? buttonOf(line) : element("div", ...line)));
}

function buttonOf({ label, name, order }) {
  return Object.assign(element("button", label), { ariaLabel: `${label}: ${name}`, onclick: () => confirmOrder(order) });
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

const storePatience = 30000;

const statusWords = {
  401: "you are no longer signed in",
  403: "the app does not allow you this",
  429: "the app is limiting this page's own requests",
};

// ask calls the page's own address. It throws an Error whose message is for people.
// The Error has the status, if there was an answer.
async function ask(what, options = {}, timeout = 5000) {
  // The query stays, since it may be what authorizes us; fetch refuses credentials in a URL.
  const url = Object.assign(new URL(location.href), { username: "", password: "" });
  url.searchParams.set(what, "");
  const response = await fetch(url, { ...options, signal: AbortSignal.timeout(timeout) }).catch(() => null);
  if (!response) throw new Error("the app does not answer");
  const data = await response.json().catch(() => null);
  if (response.ok && data) return data;
  throw Object.assign(new Error(data?.problem ?? troubleWords(response, options.method)), { status: response.status });
}

function troubleWords({ ok, status }, method) {
  if (ok) return "the app sent another page; you may need to sign in again";
  if (method === "POST" && [404, 405].includes(status)) return "the dashboard's route does not take POST; mount it with app.All or app.Use";
  return statusWords[status] ?? `the app answered with error ${status}`;
}
