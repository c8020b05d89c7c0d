// The rejected events.

import { choose, chosenOffset } from "./address.js";
import { callForPart } from "./api.js";
import { element, empty, pager } from "./dom.js";
import { panel } from "./panel.js";

const SHOWN = 20;

export const refreshLetters = panel("dead-letters", {
  wanted: () => chosenOffset("letters"),
  load: (offset) => callForPart("admin/dead-letters", { n: SHOWN, offset }),
  draw(part, offset) {
    if (!part.total) return [empty("There are none.")];
    const list = Object.assign(element("ol", "scrolls", ...part.rows.map(letter)), { id: "letters" });
    return [element("h3", "", "Latest first", pager(part, offset, SHOWN, (letters) => choose({ letters }))), list];
  },
});

const letter = ({ at, reason, origin, payload, truncated }) =>
  element(
    "li", "",
    element("span", "reason", reason),
    element("code", "", payload, truncated && "…"),
    element("span", "note", `${origin} · ${new Date(1000 * at).toLocaleString()}`),
  );
