// One user's history and list, and what clicks would do to them.

import { call } from "./api.js";
import { ago, button, byId, element } from "./page.js";

const SHOWN = 10;
const FALLBACKS = {
  trending: "trending now",
  popular: "popular",
  new: "new, and like their latest item",
  catalogue: "from the catalogue",
};

let view = { user: "", clicks: [], list: [] }; // what the page shows
let latest = 0; // numbers the requests, so that a slow reply never replaces a later one

async function show(user, clicks = [], { quietly = false } = {}) {
  const request = ++latest;
  byId("explorer").ariaBusy = String(!quietly);
  try {
    const [history, { items: list }] = await Promise.all([
      call(`admin/history?${new URLSearchParams({ user })}`),
      clicks.length
        ? call("admin/what-if", { user, n: SHOWN, clicks: clicks.map((click) => click.item) })
        : call("recommendations", { user, n: SHOWN }),
    ]);
    if (request !== latest) return;
    const before = user === view.user && clicks.length ? view.list : list;
    const changed = !quietly || JSON.stringify([history, list]) !== JSON.stringify([view.history, view.list]);
    view = { user, clicks, history, list };
    byId("explorer-error").textContent = "";
    if (changed) draw(before);
  } catch (error) {
    if (request === latest) byId("explorer-error").textContent = error.message;
  } finally {
    if (request === latest) byId("explorer").ariaBusy = "false";
  }
}

function draw(before) {
  const { user, clicks, history, list } = view;
  const names = new Map([...history, ...clicks].map((each) => [each.item, nameOf(each)]));
  byId("history").replaceChildren(
    ...clicks.toReversed().map((click) => element("li", "what-if", label(click, "what-if click"))),
    ...history.map((interaction) => element("li", "", label(interaction, story(interaction)))),
  );
  byId("list").replaceChildren(...list.map((entry, place) => suggestion(entry, place, before, names)));
  byId("reset").hidden = byId("what-if-note").hidden = !clicks.length;
  byId("what-if-note").textContent = `after ${clicks.length} what-if click${clicks.length === 1 ? "" : "s"}`;
  for (const sample of byId("samples").children) sample.ariaPressed = String(sample.textContent === user);
}

const nameOf = ({ item, title }) => title || item;

function label(entry, ...words) {
  const node = element("div", "label", element("span", "name", nameOf(entry)), element("span", "note", ...words));
  node.title = entry.item;
  return node;
}

function story({ ts, rating, bought, disliked, purchases, visits }) {
  const buying = bought && (purchases > 1 ? `bought ${purchases} times` : "bought");
  const deeds = [visits > 1 && `${visits} visits`, buying, disliked && "disliked", rating !== null && `rated ${rating}`];
  return [...deeds, ago(Date.now() / 1000 - ts)].filter(Boolean).join(" · ");
}

function suggestion(entry, place, before, names) {
  const reason = entry.because
    ? ["because of ", element("em", "", names.get(entry.because) ?? entry.because)]
    : [FALLBACKS[entry.source] ?? `from ${entry.source}`];
  const was = before.findIndex((old) => old.item === entry.item);
  const move = was < 0 ? element("span", "badge", "new")
    : was > place ? element("span", "move up", `▲ ${was - place}`)
    : was < place && element("span", "move", `▼ ${place - was}`);
  const pick = button(
    "suggestion",
    () => show(view.user, [...view.clicks, entry]),
    element("span", "rank", place + 1), label(entry, ...reason), move, element("span", "score", entry.score.toFixed(3)),
  );
  const row = element("li", "", pick);
  if (was !== place && !matchMedia("(prefers-reduced-motion)").matches) {
    const from = was < 0 ? { opacity: 0 } : { transform: `translateY(${100 * (was - place)}%)` };
    row.animate([{ ...from, offset: 0 }], { duration: 350, easing: "ease-out" });
  }
  return row;
}

function choose(user) {
  byId("user").value = user;
  return show(user);
}

async function offerSamples() {
  const users = await call("admin/users");
  byId("samples").replaceChildren(...users.map((user) => button("sample", () => choose(user), user)));
  return users[0];
}

// Keeps the view live, except while someone is using it.
export async function followUser() {
  if (!byId("samples").children.length) {
    const first = await offerSamples();
    if (first && !byId("user").value) return choose(first);
  }
  const inUse = view.clicks.length || byId("explorer").matches("[aria-busy=true], :has(ol:hover, ol :focus)");
  if (!inUse) await show(view.user || "guest", [], { quietly: true });
}

byId("find").addEventListener("submit", (event) => {
  event.preventDefault();
  show(byId("user").value);
});
byId("shuffle").addEventListener("click", async () => choose((await offerSamples()) ?? "guest"));
byId("reset").addEventListener("click", () => show(view.user));
