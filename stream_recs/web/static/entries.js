// The rows of the explorer's lists.

import { choose } from "./address.js";
import { call } from "./api.js";
import { button, element, empty, placed } from "./dom.js";

const SOURCES = {
  trending: "trending now",
  popular: "popular",
  new: "new, and on trial",
  catalogue: "from the catalogue",
};
export const NO_ITEMS = "No items to show. Post events to /v1/events, or run stream-recs load.";

export const nameOf = ({ item, title }) => title || item;
export const idUnderTitle = ({ item, title }) => title && item;
export const openItem = ({ item }) => choose({ view: "item", item });

// What is stored of these items, by id.
export async function detailsOf(items) {
  const query = [...new Set(items.filter(Boolean))].map((item) => ["items", item]);
  return new Map((query.length ? await call("admin/items", { query }) : []).map((each) => [each.item, each]));
}

// An entry's `because` is an id. This adds that item's name, as `reason`.
export async function withReasons(entries) {
  const causes = await detailsOf(entries.map((entry) => entry.because));
  return entries.map((entry) => ({ ...entry, reason: causes.get(entry.because)?.title || entry.because }));
}

export function label(entry, ...words) {
  const node = element("div", "label", element("span", "name", nameOf(entry)), element("span", "note", ...words));
  node.title = entry.item;
  return node;
}

// A ranked list whose rows call `onPick`. `note` words an entry that has no reason, and `extra` adds to a row.
export function ranked(id, entries, onPick, { note = source, extra = () => null, ifEmpty = NO_ITEMS } = {}) {
  if (!entries.length) return empty(ifEmpty);
  const scores = entries.map((entry) => entry.score);
  const decimals = scores.every(Number.isInteger) ? 0 : Math.max(...scores) < 0.01 ? 5 : 3;
  const rows = entries.map((entry, place) => {
    const words = entry.reason
      ? ["because of ", element("em", "", entry.reason)]
      : [SOURCES[entry.source] ?? note(entry)];
    const parts = [element("span", "rank", place + 1), label(entry, ...words), extra(entry, place)];
    const score = element("span", "score", entry.score.toFixed(decimals));
    return element("li", "", placed(`${id} ${place}`, button("row", () => onPick(entry), ...parts, score)));
  });
  return Object.assign(element("ol", "", ...rows), { id });
}

const source = (entry) => `from ${entry.source}`;

// A heading that names whose data is under it.
export const headed = (words, subject, ...controls) =>
  element("h3", "", element("span", "", words, subject && element("b", "", subject)), ...controls);
