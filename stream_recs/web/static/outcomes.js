// What each placement has shown and earned: by day in a chart, and in all in a table.

import { choose, chosen } from "./address.js";
import { call } from "./api.js";
import { barChart } from "./chart.js";
import { element, empty, switches } from "./dom.js";
import { count, money, percent } from "./format.js";
import { panel } from "./panel.js";

const MEASURES = { revenue: "Revenue", purchases: "Purchases", clicks: "Clicks", impressions: "Shown" };
const PERIODS = { 7: "7 days", 30: "30 days", 90: "90 days" };
const COLOURS = 5; // placements that have a colour of their own. The rest share one
const DAY = 86400e3; // milliseconds
const NO_IMPRESSIONS = "No impressions yet. Send one whenever you show a list, and a value with each purchase.";
const EXAMPLE = '{"kind": "impression", "user": "u1", "items": ["a7", "a9"], "placement": "home"}';

const oneOf = (labels, name) => Object.keys(labels).find((key) => key === chosen(name));

export const refreshOutcomes = panel("outcomes", {
  wanted: () => ({ measure: oneOf(MEASURES, "measure"), days: oneOf(PERIODS, "days") ?? "30" }),
  load: ({ days }) => call("outcomes", { query: { days } }),
  draw({ placements, days: byDay }, { measure, days }) {
    const totals = Object.entries(placements).sort(([, a], [, b]) => b.impressions - a.impressions);
    if (!totals.length) return [empty(NO_IMPRESSIONS, EXAMPLE)];
    const hasRevenue = totals.some(([, own]) => own.revenue);
    measure ??= hasRevenue ? "revenue" : "clicks";
    const controls = element(
      "div", "heading",
      switches("Measure", MEASURES, measure, (measure) => choose({ measure })),
      switches("Period", PERIODS, days, (days) => choose({ days })),
    );
    const advice = !hasRevenue && measure === "revenue" && element("p", "", "No revenue yet. Give each purchase a value.");
    return [controls, advice, chart(totals.map(([name]) => name), byDay, measure), table(totals)];
  },
});

function chart(names, byDay, measure) {
  const groups = names.slice(0, COLOURS).map((name) => [name, [name]]);
  if (names.length > COLOURS) groups.push(["All others", names.slice(COLOURS)]);
  const times = Object.keys(byDay).map(Date.parse), bars = [];
  for (let time = Math.min(...times); time <= Math.max(...times); time += DAY) {
    const date = new Date(time), own = new Map(Object.entries(byDay[date.toISOString().slice(0, 10)] ?? {}));
    const values = groups.map(([, members]) => members.reduce((sum, name) => sum + (own.get(name)?.[measure] ?? 0), 0));
    bars.push({ label: date.toLocaleDateString("en-GB", { dateStyle: "medium", timeZone: "UTC" }), values });
  }
  return barChart(groups.map(([name]) => name), bars, measure === "revenue" ? money : count);
}

function table(totals) {
  const cells = (tag, texts) => texts.map((text) => element(tag, "", text));
  const row = (heading, { impressions, clicks, purchases, refunds, revenue }) => {
    const rate = impressions ? percent(clicks / impressions) : "–";
    const figures = [count(impressions), count(clicks), rate, count(purchases), count(refunds), money(revenue)];
    return element("tr", "", heading, ...cells("td", figures));
  };
  const sum = (field) => totals.reduce((sum, [, own]) => sum + own[field], 0);
  const all = Object.fromEntries(Object.keys(totals[0][1]).map((field) => [field, sum(field)]));
  const head = cells("th", ["Placement", "Shown", "Clicks", "Click rate", "Purchases", "Refunds", "Revenue"]);
  const swatch = (k) => element("i", `series-${Math.min(k, COLOURS)}`);
  const rows = totals.map(([name, own], k) => row(element("th", "", swatch(k), name), own));
  return element(
    "div", "scrolls",
    element(
      "table", "figures",
      element("thead", "", element("tr", "", ...head)),
      element("tbody", "", ...rows),
      totals.length > 1 && element("tfoot", "", row(element("th", "", `All ${totals.length} placements`), all)),
    ),
  );
}
