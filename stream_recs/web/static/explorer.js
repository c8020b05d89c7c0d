// The explorer's controls, which choose a view and its user or item.
// A view is a module with a sentence `about` it, the `fields` that it takes, and what `panel` needs.

import { choose, chosen } from "./address.js";
import { call, callForPart } from "./api.js";
import { button, byId, switches } from "./dom.js";
import { detailsOf, nameOf } from "./entries.js";
import * as item from "./item-view.js";
import * as page from "./page-view.js";
import { panel } from "./panel.js";
import * as user from "./user-view.js";

const VIEWS = { user, item, page };
const FRESH_START = { click: [], history: 0 }; // what belongs to one user
const SUBJECTS = {
  user: {
    samples: async () => (await call("admin/users")).map((id) => [id, id]),
    isKnown: async (id) => (await callForPart("admin/history", { user: id, n: 0 })).total > 0,
  },
  item: {
    samples: async () => (await call("trending", { query: { n: 4 } })).items.map((entry) => [entry.item, nameOf(entry)]),
    isKnown: async (id) => (await detailsOf([id])).size > 0,
  },
};
const samples = { user: [], item: [] }; // pairs of an id and its name

const currentView = () => (Object.hasOwn(VIEWS, chosen("view")) ? chosen("view") : "user");
const sampled = () => VIEWS[currentView()].fields[0];

const refreshView = panel("explorer", {
  wanted: () => ({ view: currentView(), ...VIEWS[currentView()].wanted() }),
  load: (request) => VIEWS[request.view].load(request),
  draw: (data, request) => VIEWS[request.view].draw(data, request),
});

// Keeps the view live, except while someone is using it.
export async function refreshExplorer() {
  await offerSamples();
  const inUse = chosen("click") || byId("explorer").matches(":has(ol:hover, ol :focus-visible)");
  const isDrawn = byId("explorer").matches(":not(.failed):has(.content > *)");
  if (!inUse || !isDrawn) refreshView();
}

// A view of a user or of an item starts with the first sample.
async function offerSamples({ again = false } = {}) {
  const field = sampled();
  if (again || !samples[field].length) {
    samples[field] = await SUBJECTS[field].samples().catch(() => samples[field]); // the header reports an outage
    showSamples();
  }
  const isWanted = again || (currentView() === field && !chosen(field) && !byId(field).value);
  if (isWanted && samples[field].length) choose({ [field]: samples[field][0][0], ...FRESH_START }, { replace: !again });
}

function showSamples() {
  const field = sampled();
  const sample = ([id, name]) =>
    Object.assign(button("sample", () => choose({ [field]: id, ...FRESH_START }), name), { value: id });
  byId("samples").replaceChildren(...samples[field].map(sample));
  byId("shuffle").hidden = field !== "user" || !samples.user.length;
  markSamples();
}

function markSamples() {
  for (const sample of byId("samples").children) sample.ariaPressed = String(sample.value === chosen(sampled()));
}

let controlled = {}; // the choices that the controls show
function showControls() {
  const view = currentView(), last = controlled;
  controlled = { view, user: chosen("user"), item: chosen("item") };
  for (const field in SUBJECTS) {
    byId(field).hidden = !VIEWS[view].fields.includes(field);
    if (controlled[field] !== last[field]) byId(field).value = controlled[field];
  }
  for (const tab of tabs.children) tab.ariaPressed = String(tab.dataset.place === `View ${view}`);
  byId("explorer-about").textContent = VIEWS[view].about;
  if (view === last.view) return markSamples();
  showSamples();
  if (last.view) offerSamples();
}

// Spaces around a pasted id are dropped, unless the id really has them.
async function meant(field) {
  const typed = byId(field).value;
  if (typed === typed.trim() || (await SUBJECTS[field].isKnown(typed).catch(() => false))) return typed;
  return (byId(field).value = typed.trim());
}

const tabs = switches("View", { user: "User", item: "Item", page: "Page" }, currentView(), (view) => choose({ view }));
byId("find").before(tabs);
byId("find").addEventListener("submit", async (event) => {
  event.preventDefault();
  const ids = await Promise.all(VIEWS[currentView()].fields.map(async (field) => [field, await meant(field)]));
  choose({ ...Object.fromEntries(ids), ...FRESH_START });
  refreshView();
});
byId("shuffle").addEventListener("click", () => offerSamples({ again: true }));
addEventListener("hashchange", showControls);
showControls();
