"""`make chaos`, or `python -m benchmarks.chaos --help`."""

import argparse
import asyncio
import gc
import json
import signal
import statistics
import tempfile
import time
from collections import Counter
from collections.abc import Iterable
from functools import partial

import uvloop

from benchmarks.chaos.attempts import losses
from benchmarks.chaos.checker import check
from benchmarks.chaos.cluster import Cluster, three_brokers
from benchmarks.chaos.evidence import Evidence, Upgraded
from benchmarks.chaos.histories import Job, jobs_of
from benchmarks.chaos.run import EVERY_ROLE_TWICE, LEAN, Outcome, Plan, chaos
from benchmarks.chaos.troubles import Troubles
from benchmarks.harness import silence_retries
from tests.support.brokers import FEW_THREADS

TAKEOVER_TARGETS = {"SIGKILL": 15, "SIGTERM": 3}
_SHOWN_OF_EACH_PROMISE = 15


def report(outcome: Outcome, histories: list[Job]) -> None:
    events = outcome.evidence.events
    moves = [record.value for record in events["transitions"] if not record.value.get("parent")]
    jobs = Counter(move["workflow"] for move in moves if move["number"] == 1)
    print(f"\n{jobs.total():,} jobs: {dict(jobs)}")
    last = {move["job_id"]: move["code"] or move["to"] for move in moves}
    print(f"Endings: {dict(Counter(last.values()).most_common())}")
    print(f"Rejections: {dict(Counter(each.value['reason'] for each in events['rejections']))}")
    seen = outcome.evidence
    _report_pipelines_and_pools(seen, histories)
    if seen.upgrade:
        _report_upgrade(seen.upgrade, histories)
    all_cut = {move["job_id"] for move in moves if move["from"] == "running" and move["code"]}
    for flood in seen.floods:
        endings = Counter(last.get(job_id) for job_id in flood)
        cut = all_cut.intersection(flood)
        print(f"A flood of {len(flood)} previews: {dict(endings)}; {len(cut)} started and cut")
    print(f"Acknowledged records: {len(seen.acknowledged):,}")
    print(f"Webhooks on whose arrival the API answered: {len(seen.sightings):,}")
    answers = sum(len(each.answers) for each in seen.deletions)
    print(f"Assets deleted: {len(seen.deletions)}, and asked for afterwards {answers:,} times")
    for name, seconds in outcome.takeovers.items():
        median = statistics.median(seconds)
        print(
            f"Takeover after {name}, {len(seconds)} times: median {median:.1f} s,"
            f" longest {max(seconds):.1f} s (target: under {TAKEOVER_TARGETS[name]} s)"
        )
        print("  in order, as the table grew:", " ".join(f"{each:.1f}" for each in seconds))
    print(f"Processes that crashed by themselves: {outcome.crashes or 'none'}")
    print(f"Every job ended, and every role caught up: {'yes' if outcome.settled else 'no'}")
    print(f"Troubles of the run itself: {outcome.troubles or 'none'}")


def _report_upgrade(upgrade: Upgraded, jobs: list[Job]) -> None:
    before = [job for job in jobs if job.upload.at < upgrade.since]
    states = Counter(
        ([r.value["to"] for r in job.records["transitions"] if r.at < upgrade.since] or ["new"])[-1]
        for job in before
    )
    during = sum(upgrade.since <= job.upload.at < upgrade.until for job in jobs)
    seconds = (upgrade.until - upgrade.since) / 1000
    print(f"The upgrade took {seconds:.0f} s, in which {during:,} jobs came")
    print(f"  It found {len(before):,} jobs of 0.1.0: {dict(states)}")
    print(f"  Of those, deleted afterwards: {sum(job.deleted for job in before)}")
    print(f"  Requests with a link or a token: {dict(Counter(use.what for use in upgrade.uses))}")


def _report_pipelines_and_pools(seen: Evidence, jobs: list[Job]) -> None:
    pipelines = [job for job in jobs if job.graph and not job.parent]
    retries = sum("retry_of" in job.upload.value for job in pipelines)
    endings = Counter(job.ending[1] or job.ending[0] for job in pipelines)
    print(f"{len(pipelines):,} pipelines, of which {retries:,} retries: {dict(endings)}")
    steps = [job for job in jobs if job.parent and not job.is_part]
    reused = Counter(job.ending[0] for job in steps if job.row.get("reuses"))
    print(f"Their steps: {len(steps):,}. Those with an earlier result: {dict(reused)}")
    split = Counter(job.ending[1] or job.ending[0] for job in jobs if job.steps and not job.graph)
    print(f"Jobs that were split, into {sum(job.is_part for job in jobs)} parts: {dict(split)}")
    print(f"Rollbacks and unpublishings: {len(seen.rewinds)}")
    for kind, pulled in (("pull", True), ("external", False)):
        pooled = [job for job in jobs if job.heartbeat and job.is_pulled == pulled]
        endings = Counter(job.ending[1] or job.ending[0] for job in pooled)
        lost = sum(1 for job in pooled for _ in losses(job))
        print(f"The {kind} pool: {dict(endings)}; {lost} attempts lost to silence")


def _keep_histories(jobs: Iterable[Job]) -> str:
    """The brokers go with the run, and their topics with them."""
    with tempfile.NamedTemporaryFile(
        "w", prefix="onetake-chaos-jobs-", suffix=".jsonl", delete=False
    ) as file:
        for job in jobs:
            print(json.dumps({"job_id": job.id, "row": job.row, **job.records}), file=file)
    return file.name


async def run(cluster: Cluster, plan: Plan) -> None:
    say, began = partial(print, flush=True), time.monotonic()
    troubles = Troubles(say)
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, troubles.interrupt)
    async with chaos(cluster, plan, say, troubles) as outcome:
        gc.disable()  # Millions of records, none of which is garbage.
        jobs = jobs_of(outcome.evidence)
        report(outcome, [job for job in jobs.values() if job.moves and job.upload])
        say("Judging")
        violations = check(outcome.evidence, jobs)
        say(f"Violations: {dict(Counter(each.promise for each in violations)) or 'none'}")
        shown = Counter()
        for violation in violations:
            shown[violation.promise] += 1
            if shown[violation.promise] <= _SHOWN_OF_EACH_PROMISE:
                say(*violation)
        if violators := {jobs[each.subject] for each in violations if each.subject in jobs}:
            say(f"Those jobs' rows and records are in {_keep_histories(violators)}")
        say(f"It took {(time.monotonic() - began) / 60:.0f} minutes")
        if violations or outcome.crashes or outcome.troubles:
            raise SystemExit("The run failed.")


def main(plan: Plan) -> None:
    jvm_options = ("-Xms512m", "-Xmx1g", "-XX:+UseSerialGC")
    with three_brokers(jvm_options=jvm_options, properties=FEW_THREADS) as cluster:
        uvloop.run(run(cluster, plan))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=220_000)
    parser.add_argument("--pipelines", type=int, default=20_000, help="of those jobs")
    parser.add_argument("--rate", type=float, default=140, help="new jobs a second, at most")
    parser.add_argument("--most-lag", type=int, default=4000, help="records, before traffic slows")
    parser.add_argument(
        "--lean",
        dest="roles",
        action="store_const",
        const=LEAN,
        default=EVERY_ROLE_TWICE,
        help="two tables, and one process of every other role",
    )
    parser.add_argument(
        "--from-release", action="store_true", help="begin on 0.1.0, and upgrade under load"
    )
    parser.add_argument("--deleter-pause", type=int, default=10, help="seconds between deletions")
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument(
        "--built-in-every", type=int, default=400, help="nine of so many need more than the table"
    )
    parser.add_argument(
        "--stream-every", type=int, default=2000, help="one of so many is split into parts"
    )
    gc.set_threshold(200_000)
    silence_retries()
    plan = Plan(**vars(parser.parse_args()))
    if not 0 <= plan.pipelines <= plan.jobs:
        parser.error("--pipelines cannot be more than --jobs")
    main(plan)
