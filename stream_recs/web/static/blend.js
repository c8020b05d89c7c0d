// The blend's weights: a column for each audience, and a row for each family of signals, which opens to show them.

import { button, byId, count, element, percent } from "./page.js";

let shape = "";
let cells = []; // each with the function that fills it from what the audiences have learned

export function showBlend(audiences, families) {
  const names = audiences.map(([name]) => name), learned = audiences.map(([, each]) => each);
  const wanted = JSON.stringify([names, families]);
  if (wanted !== shape) {
    // Only now, since a new table would lose the open families and the focus.
    [shape, cells] = [wanted, []];
    byId("weights").replaceChildren(...(names.length ? [table(names, families)] : []));
  }
  for (const [cell, fill, column] of cells) fill(cell, learned[column]);
}

function table(names, families) {
  function row(className, title, fill) {
    const own = names.map((_, column) => [element("td"), fill, column]);
    cells.push(...own);
    return element("tr", className, element("th", "", title), ...own.map(([cell]) => cell));
  }

  function family([name, signals]) {
    const toggle = button("", () => (toggle.ariaExpanded = String(toggle.ariaExpanded === "false")), name);
    toggle.ariaExpanded = "false";
    const members = signals.map((signal) => row("signal", signal, weightOf([signal])));
    return element("tbody", "", row("family", toggle, weightOf(signals)), ...members);
  }

  const head = element("tr", "", element("td"), ...names.map((name) => element("th", "", name)));
  const record = [
    row("", "Hit rate", (cell, { samples, hit_rate }) => (cell.textContent = samples ? percent(hit_rate) : "–")),
    row("", "Predictions", (cell, { samples }) => (cell.textContent = count(samples))),
  ];
  return element("table", "", element("thead", "", head), ...Object.entries(families).map(family), element("tfoot", "", ...record));
}

const weightOf = (signals) => (cell, { weights, samples }) => {
  const weight = samples ? signals.reduce((sum, signal) => sum + weights[signal], 0) : 0;
  cell.textContent = weight ? weight.toFixed(2).replace(/^-(?=0\.00)/, "").replace("-", "−") : "–";
  cell.classList.toggle("negative", weight < 0);
  cell.style.setProperty("--strength", Math.tanh(Math.abs(weight)));
};
