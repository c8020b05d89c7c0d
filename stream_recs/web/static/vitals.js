// The totals, and four live figures with their last minute.

import { byId, element, svg } from "./dom.js";
import { count, duration, percent, plural } from "./format.js";

const POINTS = 60;
const RATE_OVER = 3; // readings
const readings = [];
let lastDelay;

function tile(name, format) {
  const value = element("strong"), note = element("span", "note"), values = [];
  const area = svg("polygon", {}), line = svg("polyline", {});
  const chart = svg("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none" }, area, line);
  byId("vitals").append(element("div", "card tile", element("h2", "", name), value, note, chart));

  return (figure, words) => {
    value.textContent = figure === undefined ? "–" : format(figure);
    note.textContent = words;
    if (figure !== undefined && values.push(figure) > POINTS) values.shift();
    const top = 1.15 * Math.max(0, ...values) || 1, steps = Math.max(values.length - 1, 1);
    const points = values.map((each, k) => `${k / steps},${0.97 * (1 - each / top)}`).join(" ");
    line.setAttribute("points", points);
    area.setAttribute("points", `0,1 ${points} ${(values.length - 1) / steps},1`);
  };
}

const showRate = tile("Rate", count);
const showLag = tile("Lag", count);
const showFreshness = tile("Freshness", duration);
const showHitRate = tile("Hit rate", percent);

export function showVitals({ namespace, shards, now, trouble, stats, writers }, audiences) {
  byId("namespace").textContent = shards > 1 ? `${namespace}, ${shards} shards` : namespace;
  byId("totals").replaceChildren(
    ...Object.entries(stats).map(([name, n]) => element("div", "", element("dt", "", name), element("dd", "", count(n)))),
  );

  // From the stored count, which also sees writers that have no heartbeat, such as `load`.
  if (readings.push({ now, events: stats.events }) > RATE_OVER) readings.shift();
  const seconds = now - readings[0].now;
  showRate(seconds > 0 ? Math.max(stats.events - readings[0].events, 0) / seconds : undefined, "events a second");

  // A worker that has died is listed for a while yet, with a lag that is no longer true.
  const running = Object.values(writers), isMissingOne = trouble?.cause === "no writer";
  if (running.length && !isMissingOne) {
    showLag(running.reduce((sum, writer) => sum + writer.lag, 0), `messages waiting for ${plural(running.length, "writer")}`);
    lastDelay = Math.max(...running.map((writer) => writer.delay)) || lastDelay; // an idle writer reports 0
    showFreshness(lastDelay, lastDelay ? "from an event to its user's list" : "waiting for an event");
  } else {
    showLag(undefined, "unknown until every writer reports");
    showFreshness(undefined, "unknown until every writer reports");
  }

  const [name, learned] = audiences.find(([, learned]) => learned.samples) ?? [];
  showHitRate(learned?.hit_rate, name ? `next item in the top 10, ${name}` : "nothing predicted yet");
}
