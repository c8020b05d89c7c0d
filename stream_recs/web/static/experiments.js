// One experiment at a time: its verdict, and each arm's difference from the first, with its interval.

import { choose, chosen } from "./address.js";
import { call } from "./api.js";
import { button, element, empty, placed } from "./dom.js";
import { plural, when } from "./format.js";
import { panel } from "./panel.js";

const MEASURES = {
  revenue: { label: "Revenue per visitor", scale: 1, unit: "", unitOfDifference: "" },
  conversion: { label: "Conversion", scale: 100, unit: "%", unitOfDifference: " points" },
  clicks: { label: "Clicks per visitor", scale: 1, unit: "", unitOfDifference: "" },
};

export const refreshExperiments = panel("experiments", {
  wanted: () => chosen("experiment"),
  load: () => call("experiments"),
  draw(reports, name) {
    if (!reports.length) {
      const words = "None yet. Start one, name its placement in your lookups, and send impressions.";
      return [empty(words, "stream-recs experiment start home best_sellers for_you")];
    }
    const shown = reports.find((report) => report.name === name) ?? reports[0];
    const tab = (report, k) => {
      const pick = placed(`experiment ${k}`, button("sample", () => choose({ experiment: report.name }), report.name));
      return Object.assign(pick, { ariaPressed: String(report === shown) });
    };
    return [reports.length > 1 && element("div", "samples scrolls", ...reports.map(tab)), ...described(shown)];
  },
});

function described({ name, goal, started_at, stopped_at, status, verdict, warning, notes, arms }) {
  const period = stopped_at === null ? `running since ${when(started_at)}` : `${when(started_at)} to ${when(stopped_at)}`;
  const goalFirst = [...new Set([goal, ...Object.keys(MEASURES)])];
  const visitors = arms.map((arm) => `${plural(arm.visitors, "visitor")} in ${arm.name}`).join(", ");
  return [
    element("h3", "", element("span", "", element("b", "", name), ` · ${period}`)),
    element("p", `verdict ${status}`, verdict, warning && ` ${warning}`),
    element("table", "figures", ...goalFirst.map((key) => measured(key, arms, key === goal, status !== "uneven"))),
    element("p", "", `${visitors}. ${notes.join(" ")}`),
  ];
}

// A row for each arm. An interval that leaves out 0 is coloured, unless the arms cannot be compared.
function measured(key, arms, isGoal, isFair) {
  const { label, scale, unit, unitOfDifference } = MEASURES[key], estimates = arms.map((arm) => arm.measures[key]);
  const reach = Math.max(...estimates.flatMap(({ low, high }) => [-low, high]));
  const signed = (value) => figure(scale * value, "exceptZero");

  function row({ mean, difference, low, high }, k) {
    const start = [element("th", "", arms[k].name), element("td", "", figure(scale * mean) + unit)];
    if (low === null) return element("tr", "", ...start, element("td"), element("td", "note", k ? "too early" : "baseline"));
    const result = isFair && (low > 0 ? "above" : high < 0 && "below");
    const range = element("span", "note", `${signed(low)} to ${signed(high)}`);
    const drawn = element("td", "", interval(low / reach, high / reach));
    return element("tr", result, ...start, drawn, element("td", "", signed(difference) + unitOfDifference, range));
  }

  const heading = element("th", "measure", label, isGoal && element("span", "badge", "goal"));
  heading.colSpan = 4;
  return element("tbody", "", element("tr", "", heading), ...estimates.map(row));
}

// The ends are from -1 to 1, and 0 is in the middle.
function interval(low, high) {
  const bar = element("i");
  bar.style.cssText = `left: ${50 + 50 * low}%; right: ${50 - 50 * high}%`;
  return element("div", "interval", bar);
}

// With two decimals, or as many more as show two digits, like the verdict.
function figure(value, signDisplay = "auto") {
  const decimals = Math.min(Math.max(1 - Math.floor(Math.log10(Math.abs(value) || 1)), 2), 8);
  const digits = { minimumFractionDigits: decimals, maximumFractionDigits: decimals };
  return value.toLocaleString("en", { signDisplay, ...digits }).replace("-", "−");
}
