// Builds the elements. Text only ever becomes a text node, so users' ids and titles cannot be markup.

import { count } from "./format.js";

export const byId = (id) => document.getElementById(id);

export function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter((child) => child || child === 0));
  return node;
}

export function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

export function button(className, onClick, ...children) {
  const node = element("button", className, ...children);
  node.addEventListener("click", onClick);
  return node;
}

// Names a control's place in its card, so that it keeps the focus when the card is drawn again.
export function placed(place, control) {
  control.dataset.place = place;
  return control;
}

// One button for each key of `labels`, of which `current` is pressed.
export function switches(name, labels, current, onPick) {
  const buttons = Object.entries(labels).map(([key, label]) => {
    const pick = placed(`${name} ${key}`, button("", () => onPick(key), label));
    return Object.assign(pick, { ariaPressed: String(key === current) });
  });
  return Object.assign(element("div", "switches", ...buttons), { role: "group", ariaLabel: name });
}

// "1–50 of 1,785", and buttons to the rest of a list that has its latest rows first.
export function pager({ rows, total }, offset, size, goTo) {
  if (rows.length === total) return element("span", "pager", total > 0 && `${count(total)} in all`);
  const step = (words, to, disabled) =>
    Object.assign(placed(words, button("link", () => goTo(to), words)), { disabled });
  return element(
    "span", "pager",
    `${rows.length ? `${count(offset + 1)}–${count(offset + rows.length)}` : 0} of ${count(total)}`,
    step("Newer", Math.max(Math.min(offset, total) - size, 0), offset === 0),
    step("Older", offset + size, offset + size >= total),
  );
}

// What stands in for missing data: a sentence, and perhaps an example of what to send.
export const empty = (words, example) =>
  element("div", "empty", element("p", "", words), example && element("code", "", example));
