"""One process follows 5,000 remote jobs: `python -m benchmarks.providers [--quick]`.

The table, the providers role and the broker are real. The provider is the Replicate stand-in,
which stamps each call as it arrives. No job ever finishes, so only a deadline ends one.
"""

import argparse
import bisect
import logging
import statistics
import time
from collections.abc import Iterator
from typing import NamedTuple

import psutil

from streams.broker.node import Broker
from tests.providers.stage import Rows
from tests.providers.stand_ins import Replicate, Script
from tests.support import Deployment, wait_for
from tests.support.brokers import temporary_broker

MEGABYTES_TARGET = 300
CANCEL_SECONDS_TARGET = 1
WINDOW_SECONDS = 5


class Scenario(NamedTuple):
    name: str
    dispatch: bool
    calls_per_second: float
    expiring_share: float


SCENARIOS = (
    Scenario("watched, at Replicate's default budget", False, 40, 0.1),
    Scenario("submitted by us, at a raised budget", True, 400, 1),
)


def uploads(scenario: Scenario, stand_in: Replicate, jobs: int) -> Iterator[dict[str, object]]:
    """Deadlines begin once every job should have started, and fall at half the budget."""
    rate = scenario.calls_per_second / 2
    first = 15 + (1.8 * jobs / rate if scenario.dispatch else 0)
    for number in range(jobs):
        upload = {"job_id": f"job-{number}", "workflow": "made"}
        if scenario.dispatch:
            upload["options"] = {"prompt": upload["job_id"]}
        else:
            upload["remote_id"] = stand_in.begin(upload["job_id"]).id
        if number < jobs * scenario.expiring_share:
            upload["deadline_seconds"] = first + number / rate
        yield upload


def config(scenario: Scenario, stand_in: Replicate) -> dict[str, object]:
    rate = scenario.calls_per_second
    provider = stand_in.settings(
        poll_interval_seconds=2, calls_per_second=rate, submits_per_second=rate / 2
    )
    workflow = {
        "executor": "studio",
        "operation": "text_to_video",
        "dispatch": scenario.dispatch,
        "deadline_seconds": 3600,
        "stall_seconds": 3000,
    }
    return {"providers": {"studio": provider}, "workflows": {"made": workflow}}


def measure(broker: Broker, scenario: Scenario, jobs: int) -> None:
    with (
        Replicate(script_for=lambda _: Script(["running"])) as stand_in,
        Deployment(broker, config(scenario, stand_in), partitions=4, env=stand_in.env) as deployed,
        Rows(deployed) as rows,
    ):
        _, role = deployed.start("table", "providers")
        process, sizes = psutil.Process(role.pid), []
        sent = list(uploads(scenario, stand_in, jobs))
        expiring = [each["job_id"] for each in sent if "deadline_seconds" in each]
        began, cpu_before = time.time(), sum(process.cpu_times()[:2])
        deployed.publish_many("uploads", sent)

        def confirmed(job_id: str) -> bool:
            cancellation = job_id in rows and rows[job_id].cancellation
            return bool(cancellation) and cancellation.state == "confirmed"

        def finished() -> bool:
            sizes.append(process.memory_info().rss)
            return all(map(confirmed, reversed(expiring)))

        wait_for(finished, "every cancel to be confirmed", timeout=600)
        cpu = (sum(process.cpu_times()[:2]) - cpu_before) / (time.time() - began)
        role.stop()

    first_cancel = min(call.at for each in expiring for call in stand_in.made("cancel", each))
    at_once = sum(work.began < first_cancel for work in stand_in.works.values())
    assert all(stand_in.count("submit", each["job_id"]) == scenario.dispatch for each in sent)
    late = [
        stand_in.made("cancel", each)[0].at - rows[each].deadline_at / 1000 for each in expiring
    ]
    assert min(late) >= 0, "a cancel came before its deadline"
    times = sorted(call.at for calls in stand_in.calls.values() for call in calls)
    busiest = max(bisect.bisect(times, at + WINDOW_SECONDS) - n for n, at in enumerate(times))
    report(scenario, at_once, late, busiest / WINDOW_SECONDS, max(sizes) / 1e6)
    in_table = (rows[each].cancellation.requested_at - rows[each].deadline_at for each in expiring)
    print(f"  the table's timer took a median {statistics.median(in_table) / 1000:.3f} s of that")
    print(f"  CPU: {cpu:.0%} of one core")


def report(
    scenario: Scenario, at_once: int, late: list[float], busiest: float, megabytes: float
) -> None:
    budget, p99 = (
        scenario.calls_per_second,
        statistics.quantiles(late, n=100, method="inclusive")[98],
    )
    print(f"\n{at_once:,} jobs at once, {scenario.name}; {len(late):,} reach their deadline")
    print(
        f"  calls in the busiest {WINDOW_SECONDS} s: {busiest:.1f}/s, "
        f"{busiest / budget:.3f} times the budget of {budget:g}/s (target: at most 1)"
    )
    print(
        f"  peak memory: {megabytes:.0f} MB, "
        f"{megabytes / MEGABYTES_TARGET:.2f} times {MEGABYTES_TARGET} MB (target: at most 1)"
    )
    print(
        f"  deadline to cancel at the provider: median {statistics.median(late):.3f} s, "
        f"p99 {p99:.3f} s, worst {max(late):.3f} s, "
        f"{max(late) / CANCEL_SECONDS_TARGET:.2f} times {CANCEL_SECONDS_TARGET} s "
        "(target: at most 1)"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="500 jobs")
    jobs = 500 if parser.parse_args().quick else 5000
    logging.disable()
    with temporary_broker() as broker:
        for scenario in SCENARIOS:
            measure(broker, scenario, jobs)


if __name__ == "__main__":
    main()
