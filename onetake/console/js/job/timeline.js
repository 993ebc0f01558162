// What happened to a job, in order, with the time that it spent in each state.

import { h } from "../dom.js";
import { duration } from "../units.js";
import { time } from "../widgets.js";
import { lookOf, nameOf } from "../words.js";

export function timeline(job, rejections) {
  const entries = [
    ...job.history.map(({ state, at, seconds }) => {
      const { tone, label } = lookOf({ state, code: state === job.state && job.code });
      return { at, tone, title: label, spent: seconds !== null && duration(seconds) };
    }),
    ...job.events.map(({ at, what, detail }) => ({
      at,
      tone: "aside",
      title: nameOf(what),
      detail,
    })),
    ...rejections.map(({ at, reason, detail, topic, partition, offset }) => ({
      at,
      tone: "aside",
      title: `Rejected: ${reason}`,
      detail: `${detail} (${topic}, partition ${partition}, offset ${offset})`,
    })),
  ].sort((one, other) => new Date(one.at) - new Date(other.at));
  return h(
    "ol.timeline",
    entries.map(({ at, tone, title, detail, spent }) =>
      h(
        "li",
        { class: tone },
        h("span", h("strong", title), h("small", time(at)), detail && h("small", detail)),
        spent && h("span.figure", spent),
      ),
    ),
  );
}
