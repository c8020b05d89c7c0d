// One user's history and list, and what clicks would do to them.

import { allChosen, choose, chosen, chosenOffset } from "./address.js";
import { call, callForPart } from "./api.js";
import { button, element, empty, pager, placed } from "./dom.js";
import { detailsOf, headed, label, NO_ITEMS, openItem, ranked, withReasons } from "./entries.js";
import { plural, when } from "./format.js";

const SHOWN = 10, HISTORY = 50;
const NO_USERS = "No users yet. Post an event to /v1/events, or run stream-recs load.";

export const about = "Click an item in their list to see what that click would do. Nothing is written.";
export const fields = ["user"];
export const wanted = () => ({ user: chosen("user"), clicks: allChosen("click"), offset: chosenOffset("history") });

export async function load({ user, clicks, offset }) {
  if (!user) return call("stats");
  const history = await callForPart("admin/history", { user, n: HISTORY, offset });
  const [list, before, details] = await Promise.all([
    listAfter(user, clicks).then(withReasons),
    clicks.length ? listAfter(user, clicks.slice(0, -1)) : null,
    detailsOf(clicks),
  ]);
  return { history, list, before, clicked: clicks.map((item) => details.get(item) ?? { item }) };
}

async function listAfter(user, clicks) {
  const [path, more] = clicks.length ? ["admin/what-if", { clicks }] : ["recommendations", {}];
  return (await call(path, { body: { user, n: SHOWN, ...more } })).items;
}

export function draw(data, { user, clicks, offset }) {
  if (!user) return [data.users ? empty("Enter a user's id.") : empty(NO_USERS, '{"user": "u1", "item": "a7"}')];
  const { history, list, before, clicked } = data;
  const rows = [
    ...clicked.toReversed().map((click) => element("li", "row what-if", label(click, "what-if click"))),
    ...history.rows.map(historyRow),
  ];
  const undo =
    clicks.length > 0 && button("link", () => choose({ click: [] }), `Undo ${plural(clicks.length, "what-if click")}`);
  const left = element(
    "div", "",
    headed("History of ", user),
    Object.assign(element("ol", "scrolls", ...rows), { id: "history" }),
    !history.total && !clicks.length && empty("This id has no history, so it gets what is trending."),
    pager(history, offset, HISTORY, (history) => choose({ history })),
  );
  const right = element(
    "div", "",
    headed("List for ", user, undo),
    ranked("list", list, ({ item }) => choose({ click: [...clicks, item] }), {
      extra: (entry, place) => before && move(before.findIndex((old) => old.item === entry.item), place),
      ifEmpty: history.total ? "There is no item that they have not had." : NO_ITEMS,
    }),
  );
  return [element("div", "columns", left, right)];
}

function historyRow(interaction, place) {
  const open = button("row", () => openItem(interaction), label(interaction, story(interaction)));
  return element("li", "", placed(`history ${place}`, open));
}

function story({ ts, rating, bought, disliked, purchases, visits }) {
  const buying = bought && (purchases > 1 ? `bought ${purchases} times` : "bought");
  const deeds = [visits > 1 && `${visits} visits`, buying, disliked && "disliked", rating !== null && `rated ${rating}`];
  return [when(ts), ...deeds].filter(Boolean).join(" · ");
}

function move(was, place) {
  if (was < 0) return element("span", "badge", "new");
  if (was > place) return element("span", "move up", `▲ ${was - place}`);
  return was < place && element("span", "move", `▼ ${place - was}`);
}
