// Stacked bars over time. They are plain boxes, so the chart fits any width and its text keeps its size.

import { element } from "./dom.js";

// Each of `bars` has a `label` and a value for each of the `series`. A value below 0 hangs under the axis.
export function barChart(series, bars, format) {
  const stacked = (sign) =>
    Math.max(...bars.map(({ values }) => values.reduce((sum, value) => sum + Math.max(sign * value, 0), 0)));
  const top = roundUp(stacked(1)), span = top + stacked(-1);
  const depth = (value) => (100 * (top - value)) / span; // below the chart's top, in percent

  function spanning(node, low, high) {
    node.style.cssText = `top: ${depth(high)}%; bottom: ${100 - depth(low)}%`;
    return node;
  }

  function bar({ label, values }) {
    let above = 0, below = 0;
    const parts = values.map((value, k) => {
      if (value > 0) above += value;
      else below += value;
      const [low, high] = value > 0 ? [above - value, above] : [below, below - value];
      return value !== 0 && spanning(element("i", `series-${k}`), low, high);
    });
    const title = [label, ...values.map((value, k) => `${series[k]}: ${format(value)}`)].join("\n");
    return Object.assign(element("div", "bar", ...parts), { title, role: "img", ariaLabel: title });
  }

  const levels = [0, top / 2, top].map((level) =>
    spanning(element("span", "level", element("span", "", compact(level))), level, level),
  );
  const labels = new Set([bars[0], bars[bars.length >> 1], bars.at(-1)].map(({ label }) => label));
  return element(
    "div", "chart",
    element("div", "bars", ...levels, ...bars.map(bar)),
    element("div", "dates", ...[...labels].map((label) => element("span", "", label))),
  );
}

// To a number whose half is round too.
function roundUp(number) {
  const power = 10 ** Math.floor(Math.log10(number || 1));
  return Math.max([1.2, 1.6, 2, 3, 4, 6, 8, 10].map((digit) => digit * power).find((round) => round >= number), 2);
}

const compact = (number) => number.toLocaleString("en", { notation: "compact" });
