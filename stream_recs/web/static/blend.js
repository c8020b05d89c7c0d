// The blend's weights: a column for each audience, and a row for each family of signals, which opens to show them.

import { button, byId, element, empty } from "./dom.js";
import { count, percent } from "./format.js";

const NOTHING_YET = "Nothing yet. It starts learning with the first clicks, purchases or ratings.";
const opened = new Set(); // families
let shape = ""; // the table's columns and rows, as JSON
let cells = []; // each a cell, the function that fills it from what an audience has learned, and that audience's index

export function showBlend(audiences, families) {
  const names = audiences.map(([name]) => name), learned = audiences.map(([, each]) => each);
  const isLearned = (signal) => learned.some(({ weights }) => signal in weights);
  const rows = Object.entries(families)
    .map(([name, signals]) => [name, signals.filter(isLearned)])
    .filter(([, own]) => own.length);
  const wanted = JSON.stringify([names, rows]);
  if (wanted !== shape) {
    // Only now, since a new table would lose the focus.
    [shape, cells] = [wanted, []];
    byId("weights").replaceChildren(rows.length ? table(names, rows) : empty(NOTHING_YET));
  }
  for (const [cell, fill, column] of cells) fill(cell, learned[column]);
}

export function showFatigue(fatigue) {
  byId("fatigue").hidden = !fatigue;
  if (!fatigue) return;
  const { strength, is_minimum, free_showings, showings } = fatigue;
  const evidence = `${count(showings)} such showings`;
  const basis = is_minimum ? `That is the minimum: ${evidence} call for no more` : `Learned from ${evidence}`;
  byId("fatigue-strength").textContent = strength.toFixed(2);
  byId("fatigue-words").textContent =
    `After ${free_showings} unanswered showings, each one more moves an item ${count(100 * Math.expm1(strength))}% ` +
    `further down its user's list. ${basis}.`;
}

function table(names, families) {
  function row(className, title, fill) {
    const own = names.map((_, column) => [element("td"), fill, column]);
    cells.push(...own);
    return element("tr", className, element("th", "", title), ...own.map(([cell]) => cell));
  }

  function family([name, signals]) {
    const toggle = button("", () => {
      if (!opened.delete(name)) opened.add(name);
      toggle.ariaExpanded = String(opened.has(name));
    }, name);
    toggle.ariaExpanded = String(opened.has(name));
    const members = signals.map((signal) => row("signal", signal, weightOf([signal])));
    return element("tbody", "", row("family", toggle, weightOf(signals)), ...members);
  }

  const head = element("tr", "", element("td"), ...names.map((name) => element("th", "", name)));
  const record = [
    row("", "Hit rate", (cell, { samples, hit_rate }) => (cell.textContent = samples ? percent(hit_rate) : "–")),
    row("", "Predictions", (cell, { samples }) => (cell.textContent = count(samples))),
  ];
  return element("table", "", element("thead", "", head), ...families.map(family), element("tfoot", "", ...record));
}

// The server leaves out the weights that have not been learned.
const weightOf = (signals) => (cell, { weights }) => {
  const learned = signals.filter((signal) => signal in weights);
  const weight = learned.reduce((sum, signal) => sum + weights[signal], 0);
  cell.textContent = learned.length ? weight.toFixed(2).replace(/^-(?=0\.00)/, "").replace("-", "−") : "–";
  cell.classList.toggle("negative", weight < 0);
  cell.style.setProperty("--strength", Math.tanh(Math.abs(weight)));
};
