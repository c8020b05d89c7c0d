// Polls the server, and hands each part of the page its data.

import { call } from "./api.js";
import { showBlend } from "./blend.js";
import { followUser } from "./explorer.js";
import { byId, element } from "./page.js";
import { showVitals } from "./vitals.js";

const LETTERS = 20;
let lettersShown = "";

async function followFigures() {
  const overview = await call("admin/overview");
  const audiences = Object.entries(overview.blend).filter(([name]) => name !== "lfm"); // which is a model of its own
  showVitals(overview, audiences);
  showBlend(audiences, overview.families);
}

async function followDeadLetters() {
  const letters = await call(`admin/dead-letters?n=${LETTERS}`);
  const ids = letters.map((letter) => letter.id).join();
  if (ids === lettersShown) return; // drawing them again would drop the reader's selection
  lettersShown = ids;
  byId("letters").replaceChildren(
    ...letters.map(({ at, reason, origin, payload, truncated }) =>
      element(
        "li", "",
        element("span", "reason", reason),
        element("code", "", payload, truncated && "…"),
        element("span", "note", `${origin} · ${new Date(1000 * at).toLocaleString()}`),
      ),
    ),
  );
}

function showConnection(trouble) {
  byId("connection").className = trouble ? "down" : "live";
  byId("connection").textContent = trouble ?? "live";
}

async function every(seconds, task) {
  for (;;) {
    if (!document.hidden) await task().then(() => showConnection(), (error) => showConnection(error.message));
    await new Promise((resolve) => setTimeout(resolve, 1000 * seconds));
  }
}

every(1, followFigures);
every(2, followUser);
every(2, followDeadLetters);
