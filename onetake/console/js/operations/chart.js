// Time in each state. It is a table with bars drawn in it, so a screen reader gets the figures.

import { h } from "../dom.js";
import { duration } from "../units.js";
import { nameOf } from "../words.js";

export function timeInStateChart(states) {
  const workflows = [...new Set(states.map((each) => each.workflow))];
  const of = (workflow) => states.filter((each) => each.workflow === workflow);
  return [
    h(
      "p.legend",
      h("i.median"),
      "Median",
      h("i.tail"),
      "95th percentile",
      h("span", "Each workflow has its own scale."),
    ),
    h(
      "div.charts",
      workflows.map((workflow) => workflowChart(workflow, of(workflow))),
    ),
  ];
}

function workflowChart(workflow, states) {
  const longest = Math.max(...states.map((each) => each.p95_seconds)) || 1;
  const bar = (kind, seconds) =>
    h("i", { class: kind, style: `width: ${(100 * seconds) / longest}%` });
  const row = ({ state, median_seconds: median, p95_seconds: tail }) =>
    h(
      "tr",
      h("th", { scope: "row" }, nameOf(state)),
      h("td.bars", h("div", bar("tail", tail), bar("median", median))),
      h("td.figure", duration(median)),
      h("td.figure.muted", duration(tail)),
    );
  return h(
    "table.chart",
    h("caption", nameOf(workflow)),
    h(
      "thead.unseen",
      h(
        "tr",
        ["State", "Bars", "Median", "95th percentile"].map((text) => h("th", text)),
      ),
    ),
    h("tbody", states.map(row)),
  );
}
