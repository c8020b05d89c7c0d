// One item: what is stored of it, and the items that are like it.

import { chosen } from "./address.js";
import { call } from "./api.js";
import { element, empty } from "./dom.js";
import { detailsOf, headed, idUnderTitle, nameOf, NO_ITEMS, openItem, ranked } from "./entries.js";
import { count, when } from "./format.js";

const EXAMPLE = '{"kind": "item", "item": "a7", "title": "Tent", "tags": ["camping"]}';

export const about = "What is stored of an item, and its neighbours. Click one to go on to it.";
export const fields = ["item"];
export const wanted = () => ({ item: chosen("item") });

export async function load({ item }) {
  if (!item) return call("stats");
  const { items: similar } = await call("similar", { body: { item } });
  return { similar, details: (await detailsOf([item])).get(item) };
}

export function draw(data, { item }) {
  if (!item) return [data.items ? empty("Enter an item's id.") : empty(NO_ITEMS, EXAMPLE)];
  const { similar, details } = data;
  if (!details) return [headed("Item ", item), empty("No item has this id.")];
  const note = (entry) =>
    [idUnderTitle(entry), entry.support && `support ${count(entry.support)}`].filter(Boolean).join(" · ");
  const neighbours = ranked("similar", similar, openItem, { note, ifEmpty: "There is no other item to show." });
  return [
    element(
      "div", "columns",
      element("div", "", headed("Item ", item), facts(details)),
      element("div", "", headed("Similar to ", nameOf(details)), neighbours),
    ),
  ];
}

function facts({ title, tags, attributes, hidden_from, boost, users }) {
  const rows = [
    ["Title", title ?? "None in the catalogue"],
    ["In lists", visibility(hidden_from)],
    ["Users", count(users)],
    ["Tags", tags.join(", ")],
    ["Boost", boost === 1 ? "" : String(boost)],
    ...Object.entries(attributes).map(([name, value]) => [element("code", "", name), [value].flat().join(", ")]),
  ];
  const cells = rows.flatMap(([name, value]) => (value ? [element("dt", "", name), element("dd", "", value)] : []));
  return Object.assign(element("dl", "scrolls", ...cells), { id: "facts" });
}

function visibility(hiddenFrom) {
  if (hiddenFrom === null) return "Yes";
  if (hiddenFrom === 0) return "No: it is hidden";
  return hiddenFrom > Date.now() / 1000 ? `Until ${when(hiddenFrom)}` : `No: it expired, ${when(hiddenFrom)}`;
}
