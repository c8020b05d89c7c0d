// The blend's weights: a row for each signal, and a column for each audience.

import { byId, count, element, percent } from "./page.js";

export function showBlend(audiences) {
  if (!audiences.length) return byId("weights").replaceChildren();
  const learned = audiences.map(([, each]) => each);
  const largest = Math.max(...learned.flatMap((each) => Object.values(each.weights).map(Math.abs))) || 1;
  const row = (name, cell) => element("tr", "", element("th", "", name), ...learned.map((each) => element("td", "", cell(each))));

  const head = element("tr", "", element("td"), ...audiences.map(([name]) => element("th", "", name)));
  const signals = Object.keys(learned[0].weights).map((name) => row(name, (each) => bar(each.weights[name], largest)));
  const record = [
    row("hit rate", (each) => (each.samples ? percent(each.hit_rate) : "–")),
    row("predictions", (each) => count(each.samples)),
  ];
  byId("weights").replaceChildren(
    element("table", "", element("thead", "", head), element("tbody", "", ...signals), element("tfoot", "", ...record)),
  );
}

function bar(weight, largest) {
  const fill = element("i");
  fill.style.width = `${(100 * Math.abs(weight)) / largest}%`;
  const figure = element("span", "", weight.toFixed(2).replace(/^-(?=0\.00)/, "").replace("-", "−"));
  return element("div", weight < 0 ? "weight negative" : "weight", figure, element("b", "", fill));
}
