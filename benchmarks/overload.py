"""Drafts at 2, 4 and 10 times a worker's capacity: `python -m benchmarks.overload [--quick]`.

Capacity is the rate of successes with a backlog whose deadlines are far off. It is measured before
and after each load. A load is counted only once its backlog is older than the deadline.
"""

import argparse
import random
import statistics
import time
from datetime import datetime
from itertools import count, pairwise
from typing import NamedTuple

from benchmarks.harness import silence_retries
from benchmarks.thumbnail_jobs import make_clip
from schemas.policies import BUILT_IN_WORKFLOWS
from tests.support import Deployment, wait_for
from tests.support.brokers import temporary_broker
from tests.worker.jobs import store

LOADS = (2, 4, 10)
LEAST_SHARE = 0.8
MOST_CUT = 0.05
_TICK_SECONDS = 0.1
_WARM_SECONDS = 3
_QUIET_SHARE = 0.2
_BACKLOG_PER_SECOND = 40


class Load(NamedTuple):
    offered: float
    successes: float
    cut: float
    quiet_times: list[float]
    quiet_jobs: int


class Driver:
    def __init__(self, stack: Deployment, source: str) -> None:
        self._stack = stack
        self._source = source
        self._numbers = count()
        self._submitted: list[str] = []

    def submit(self, jobs: int, account: str, workflow: str = "draft_preview") -> list[str]:
        ids = [f"{account}-{next(self._numbers)}" for _ in range(jobs)]
        upload = {"workflow": workflow, "source": self._source, "account": account}
        self._stack.publish_many("uploads", [upload | {"job_id": each} for each in ids])
        self._submitted += ids
        return ids

    def idle_times(self) -> list[float]:
        endings = [self._stack.ending(*self.submit(1, "quiet", "patient")) for _ in range(5)]
        assert all(each["to"] == "succeeded" for each in endings), endings
        return [each["seconds_since_upload"] for each in endings]

    def capacity(self, seconds: float) -> float:
        self.submit(round(_BACKLOG_PER_SECOND * (seconds + _WARM_SECONDS)), "flood", "patient")
        time.sleep(_WARM_SECONDS)
        began = time.time()
        time.sleep(seconds)
        wait_for(lambda: self._successes(began, time.time() - began), "a success")
        seconds = time.time() - began
        if not self._stack.metric("worker", "onetake_worker_waiting_jobs"):
            raise SystemExit("The backlog ran out, so this is not the worker's capacity.")
        self._clear()
        return self._successes(began, seconds)

    def load(self, capacity: float, times: int, warm_seconds: float, seconds: float) -> Load:
        quiet_rate = _QUIET_SHARE * capacity
        rates = times * capacity - quiet_rate, quiet_rate
        self._offer(*rates, warm_seconds)
        began, before = time.time(), self._slot_seconds()
        offered, quiet = self._offer(*rates, seconds)
        seconds, after = time.time() - began, self._slot_seconds()
        self._offer(*rates, _WARM_SECONDS)  # The last quiet job meets the flood too.
        self._clear()
        cut, whole = (late - early for early, late in zip(before, after, strict=True))
        quiet_successes = self._stack.read("transitions", to="succeeded", account="quiet")
        times = [t["seconds_since_upload"] for t in quiet_successes if t["job_id"] in quiet]
        successes = self._successes(began, seconds)
        return Load(offered / seconds, successes, whole and cut / whole, times, len(quiet))

    def _offer(self, rate: float, quiet_rate: float, seconds: float) -> tuple[int, list[str]]:
        """Arrivals at random, which do not wait for answers."""
        dice, began = random.Random(1), time.monotonic()
        offered, quiet, next_at = 0, [], 0.0
        while (elapsed := time.monotonic() - began) < seconds:
            due = 0
            while next_at <= elapsed:
                due, next_at = due + 1, next_at + dice.expovariate(rate)
            offered += len(self.submit(due, "flood"))
            if len(quiet) + 0.5 <= elapsed * quiet_rate:
                quiet += self.submit(1, "quiet")
            time.sleep(_TICK_SECONDS)
        return offered + len(quiet), quiet

    def _slot_seconds(self) -> tuple[float, float]:
        name = "onetake_worker_slot_seconds_total"
        return tuple(
            self._stack.metric("worker", name, lane="previews", **labels)
            for labels in ({"result": "cut"}, {})
        )

    def _successes(self, began: float, seconds: float) -> float:
        moves = self._stack.read("transitions", to="succeeded")
        times = (datetime.fromisoformat(move["at"]).timestamp() for move in moves)
        return sum(began <= at < began + seconds for at in times) / seconds

    def _clear(self) -> None:
        """Cancel whatever is open, and let every role catch up."""
        stack, cancels = self._stack, [{"job_id": each} for each in self._submitted]
        self._submitted = []
        stack.publish_many("cancels", cancels)
        wait_for(lambda: not stack.metric("table", "onetake_jobs"), "the jobs to end")
        wait_for(lambda: not any(p.metric("onetake_role_lag_records") for p in stack.processes))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    draft = BUILT_IN_WORKFLOWS["draft_preview"]
    deadline, seconds = (6, 5) if parser.parse_args().quick else (draft["deadline_seconds"], 20)
    silence_retries()
    workflows = {
        "draft_preview": {"deadline_seconds": deadline},
        "patient": draft | {"deadline_seconds": 3600, "stall_seconds": 3600},
    }
    with (
        temporary_broker(sync_to_disk=True) as broker,
        Deployment(broker, {"workflows": workflows}, partitions=4) as stack,
    ):
        driver = Driver(stack, store(stack, make_clip(stack.folder / "talk.mp4", 4)))
        stack.start("table", "worker", "index", "slo")
        idle = statistics.median(driver.idle_times())
        capacities, loads = [driver.capacity(seconds * 0.75)], []
        for times in LOADS:
            loads.append(driver.load(capacities[-1], times, deadline + 1, seconds))
            capacities.append(driver.capacity(seconds * 0.75))
    print(f"deadline {deadline} s, each load counted for {seconds} s")
    print(f"capacity: {', '.join(f'{each:.2f}' for each in capacities)} successes/s")
    print(f"a job on the idle stack: {idle:.2f} s")
    for load, capacity in zip(loads, map(statistics.mean, pairwise(capacities)), strict=True):
        quiet = f"{statistics.median(load.quiet_times):.2f} s" if load.quiet_times else "none"
        print(
            f"offered {load.offered / capacity:4.1f} times capacity: "
            f"successes {load.successes / capacity:.2f} of capacity, "
            f"{load.cut:.1%} of slot time cut, "
            f"quiet account {quiet} ({len(load.quiet_times)} of {load.quiet_jobs} succeeded)"
        )
    print(f"targets: successes at least {LEAST_SHARE} of capacity, under {MOST_CUT:.0%} cut")


if __name__ == "__main__":
    main()
