// Keeps a card in step with the URL and the server. It never shows one request's data under another's name.

import { byId } from "./dom.js";

// `wanted()` reads the card's request from the URL, `load(request)` fetches its data, and `draw(data, request)` gives
// the nodes that show it. Returns a function that reads the same request again.
export function panel(id, { wanted, load, draw }) {
  const card = byId(id), content = card.querySelector(".content"), error = card.querySelector(".error");
  let asked = ""; // the latest request, as JSON
  let shown = {}; // the request that is drawn (`key`) and its `data`, as JSON too
  let loading = null; // the promise of the latest request's data, until it is settled

  async function update() {
    const request = wanted(), key = JSON.stringify(request), own = load(request);
    asked = key;
    loading = own;
    card.ariaBusy = String(key !== shown.key);
    const [{ status, value, reason }] = await Promise.allSettled([own]);
    if (own !== loading) return; // a slow reply never replaces a later one
    loading = null;
    card.ariaBusy = "false";
    if (status === "fulfilled") {
      const data = JSON.stringify(value);
      if (key !== shown.key || data !== shown.data) redraw(content, draw(value, request), key === shown.key);
      shown = { key, data };
    } else if (key !== shown.key) {
      redraw(content, [], false);
      shown = { key };
    }
    error.textContent = reason?.message ?? "";
    card.classList.toggle("failed", Boolean(reason));
  }

  addEventListener("hashchange", () => JSON.stringify(wanted()) !== asked && update());
  return () => loading || update();
}

// The focus goes to the control with the same `data-place`, or else to the content itself. Lists keep their scroll
// position only while they show the same thing.
function redraw(content, nodes, isSameRequest) {
  const focused = content.contains(document.activeElement) && document.activeElement;
  const scrolled = [...content.querySelectorAll(".scrolls")].map((list) => list.scrollTop);
  content.replaceChildren(...nodes.filter(Boolean));
  if (isSameRequest) content.querySelectorAll(".scrolls").forEach((list, k) => (list.scrollTop = scrolled[k] ?? 0));
  if (focused) {
    const twin = content.querySelector(`[data-place="${focused.dataset.place}"]:enabled`);
    (twin ?? content).focus({ preventScroll: true });
  }
}
