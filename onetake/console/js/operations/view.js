// For the operator: what is stuck, what may still be running, why, and where the time goes.

import { get } from "../api.js";
import { h } from "../dom.js";
import { icon } from "../icons.js";
import { closeCancel } from "../job/steps.js";
import { jobTable } from "../jobs/table.js";
import { go, links } from "../routes.js";
import { mayWrite, session } from "../session.js";
import { Action, Resource } from "../tasks.js";
import {
  button,
  card,
  empty,
  failureOf,
  loaded,
  pageHeader,
  select,
  time,
  workflowSelect,
} from "../widgets.js";
import { timeInStateChart } from "./chart.js";
import { verdictCard } from "./doctor.js";

const LIST_SECONDS = 5;
const SUMMARY_SECONDS = 30;
const LISTED_JOBS = 8;
const WINDOWS = [
  ["", "The last hour"],
  ["21600", "The last 6 hours"],
  ["86400", "The last day"],
  ["604800", "The last week"],
];

export function operationsView(chosen, signal) {
  if (!session.caller.operator) {
    return () => [
      pageHeader("Operations"),
      empty("operations", "For the operator only", "Sign in with the operator's token."),
    ];
  }
  const { workflow, window_seconds } = chosen;
  const polled = (path, query, everySeconds) =>
    new Resource(() => get(path, { workflow, ...query }), { signal, everySeconds });
  const stalled = polled("v1/jobs", { stalled: true, limit: LISTED_JOBS }, LIST_SECONDS);
  const unconfirmed = polled("v1/jobs", { unconfirmed: true, limit: LISTED_JOBS }, LIST_SECONDS);
  const diagnosis = polled("v1/operator/diagnosis", { window_seconds }, SUMMARY_SECONDS);
  const times = polled("v1/operator/time-in-state", { window_seconds }, SUMMARY_SECONDS);
  const offered = new Resource(() => get("v1/capabilities"));
  const closing = new Action();

  const close = (job) => closing.run(() => closeCancel(job).then(() => unconfirmed.reload()));
  const narrow = (name) => (value) => go(links.operations({ ...chosen, [name]: value }));
  const troubles = (title, resource, state, allWell, lastColumn) =>
    h(
      "section.card.flush",
      h(
        "div.card-header",
        h("h2", title),
        resource.data?.jobs.length > 0 &&
          h("a", { href: links.jobs({ workflow, state }) }, "See all"),
      ),
      loaded(resource, ({ jobs }) =>
        jobs.length ? jobTable(jobs, lastColumn) : h("p.all-well", icon("good"), allWell),
      ),
    );
  const noJobs = () =>
    empty("operations", "No jobs in this time", "Choose a longer time, or another workflow.");
  return () => [
    pageHeader("Operations", "What is stuck, why, and where the time goes."),
    h(
      "div.filters",
      workflowSelect(offered.data, workflow, narrow("workflow")),
      select("Time", window_seconds, WINDOWS, narrow("window_seconds")),
    ),
    failureOf(closing),
    h(
      "section.stack",
      h("h2", "The doctor's verdict"),
      loaded(diagnosis, ({ workflows }) =>
        workflows.length ? h("div.verdicts", workflows.map(verdictCard)) : noJobs(),
      ),
    ),
    troubles("Stalled jobs", stalled, "stalled", "Every open job is moving.", [
      "In this state",
      (job) => ["since ", time(job.history.at(-1).at)],
    ]),
    troubles(
      "Unconfirmed cancels",
      unconfirmed,
      "unconfirmed",
      "All cancelled work is known to have stopped.",
      ["Action", (job) => mayWrite() && button("Mark as stopped", () => close(job))],
    ),
    times.data?.states.length !== 0 &&
      card(
        "Time in each state",
        loaded(times, ({ states }) => timeInStateChart(states)),
      ),
  ];
}
