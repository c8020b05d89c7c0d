// A page's shelves, from one call to recs_page: an item's page if there is an item, and else a home page.

import { choose, chosen } from "./address.js";
import { call } from "./api.js";
import { element } from "./dom.js";
import { detailsOf, headed, idUnderTitle, nameOf, ranked, withReasons } from "./entries.js";

const SHOWN = 4;
const WHY_EMPTY = {
  buy_again: "Nothing bought yet. It needs events of the kind purchase.",
  recently_viewed: "No history, or none that is not on an earlier shelf.",
  best_sellers: "No other item was bought in the last 7 days. It needs events of the kind purchase.",
  new_arrivals: "No other item was catalogued in the last 30 days. It needs events of the kind item.",
};
// An earlier shelf has the first choice of items.
const HOME = ["buy_again", "recently_viewed", "for_you", "best_sellers", "new_arrivals", "trending"];
const OF_AN_ITEM = ["bought_together", "similar", "recently_viewed", "for_you"];
const TAKE_THE_ITEM = ["bought_together", "similar"];

export const about = "The shelves of a home page, or with an item id those of its page. No item is on two of them.";
export const fields = ["user", "item"];
export const wanted = () => ({ user: chosen("user"), item: chosen("item") });

// It names no placement, so it shows what is served outside any experiment.
export async function load({ user, item }) {
  const shelves = (item ? OF_AN_ITEM : HOME).map((list) => ({
    list,
    n: SHOWN,
    ...(item && (TAKE_THE_ITEM.includes(list) ? { items: [item] } : { exclude: [item] })),
  }));
  const page = await call("page", { body: { shelves, ...(user && { user }) } });
  return {
    shelves: await Promise.all(page.shelves.map(async ({ list, items }) => ({ list, items: await withReasons(items) }))),
    details: (await detailsOf([item])).get(item),
  };
}

export function draw({ shelves, details }, { user, item }) {
  const shelf = ({ list, items }) =>
    element(
      "div", "shelf",
      element("h4", "", element("code", "", list)),
      ranked(list, items, ({ item }) => choose({ item }), {
        note: idUnderTitle,
        ifEmpty: WHY_EMPTY[list] ?? "No item is left for it.",
      }),
    );
  const name = details ? nameOf(details) : `the unknown item ${item}`;
  const visitor = user || "a stranger";
  const title = item ? headed("Page of ", `${name}, for ${visitor}`) : headed("Home page for ", visitor);
  return [title, element("div", "shelves", ...shelves.map(shelf))];
}
