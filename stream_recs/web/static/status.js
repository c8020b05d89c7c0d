// The header's one line on whether the figures can be trusted. Nothing else writes it.

import { byId } from "./dom.js";

const STEADY_FOR = 3; // good readings in a row that end a warning, so that it does not flicker
let goodReadings = STEADY_FOR;
let readAt = null;

// A reading has come, and the server may have said why it leaves out the latest events.
export function showReading(trouble) {
  readAt = new Date();
  if (trouble) warn(trouble.cause, `${trouble.message} The figures are stale.`);
  else if (++goodReadings >= STEADY_FOR) show("live", "live");
}

export function showFailure({ message }) {
  warn("no reading", readAt ? `${message} The figures are stale, from ${readAt.toLocaleTimeString()}.` : message);
}

// A hidden tab reads nothing, and must not come back still saying "live".
export function showPause() {
  if (byId("connection").className === "live") show("paused", "paused");
}

function warn(cause, words) {
  goodReadings = 0;
  show("down", words, cause);
}

function show(className, words, cause) {
  const line = byId("connection");
  line.className = className;
  if (line.textContent !== words) line.textContent = words; // or a screen reader would repeat it
  if (cause) document.body.dataset.stale = cause;
  else delete document.body.dataset.stale;
}
