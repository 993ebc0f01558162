"""`python -m benchmarks.signals [--quick]`."""

import argparse
import asyncio
import json
import os
import socket
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from typing import NamedTuple

import uvloop

from benchmarks.harness import silence_retries
from benchmarks.table.driver import driving
from benchmarks.table.scale import open_jobs
from benchmarks.table.speed import preload
from benchmarks.workload import EVENTS_PER_JOB
from tests.oncall.collector import Collector
from tests.oncall.http_server import http_server
from tests.support.brokers import temporary_broker
from tests.support.role_process import RoleProcess

SCRAPE_TARGET_MILLIS = 100
COST_TARGET = 0.9
WITH_A_TARGET = ("default", "collector that never answers")


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    share_in_signals: float


def scrape_millis(table: RoleProcess) -> float:
    began = time.perf_counter()
    table.metrics()
    return 1000 * (time.perf_counter() - began)


async def measure_scrapes(broker: str, jobs: int) -> None:
    async with driving(broker) as driver:
        table = driver.deployment.start("table")
        await open_jobs(driver, "open", jobs)
        scrapes = [scrape_millis(table) for _ in range(50)]
    print(
        f"scrape with {jobs:,} open jobs: median {statistics.median(scrapes):.1f} ms, "
        f"slowest {max(scrapes):.1f} ms (target: under {SCRAPE_TARGET_MILLIS} ms)"
    )


async def drain(broker: str, jobs: int, variant: str, env: dict[str, str]) -> Run:
    async with driving(broker) as driver:
        await preload(driver, "signals", jobs)
        arguments = [variant, driver.deployment.config_path, str(EVENTS_PER_JOB * jobs)]
        command = [sys.executable, "-m", "benchmarks.signals.timed_table", *arguments]
        printed = await asyncio.to_thread(
            subprocess.check_output, command, env=os.environ | env, stderr=subprocess.DEVNULL
        )
    return Run(*json.loads(printed))


def exporting_to(port: int) -> dict[str, str]:
    return Collector().listens_at(port, "http/protobuf").env


async def measure_throughput(broker: str, jobs: int, rounds: int) -> None:
    with socket.create_server(("127.0.0.1", 0)) as silent, http_server(lambda *_: (200, b"")) as up:
        sampled = {"OTEL_TRACES_SAMPLER": "traceidratio", "OTEL_TRACES_SAMPLER_ARG": "0.01"}
        variants = {
            "bare": {},
            "default": {},
            "collector that never answers": exporting_to(silent.getsockname()[1]),
            "collector, 1% of traces": exporting_to(up) | sampled,
            "collector, every trace": exporting_to(up),
        }
        await drain(broker, jobs // 4, "bare", {})  # Warms the broker up.
        runs = defaultdict(list)
        for name in [*variants] * rounds:
            runs[name].append(await drain(broker, jobs, name, variants[name]))
    best = {name: min(its_runs) for name, its_runs in runs.items()}
    print(f"throughput, best of {rounds}, against a table with no metrics or tracing:")
    for name, run in best.items():
        note = f"  (target {COST_TARGET})" if name in WITH_A_TARGET else ""
        print(
            f"  {name:30} {EVENTS_PER_JOB * jobs / run.seconds:7,.0f} events/s"
            f"  {best['bare'].seconds / run.seconds:.2f}"
            f"  by CPU time {best['bare'].cpu_seconds / run.cpu_seconds:.2f}{note}"
        )
    # Two runs can differ by more than the target, while a share of one run's samples does not.
    for name in WITH_A_TARGET:
        share = statistics.fmean(run.share_in_signals for run in runs[name])
        print(f"profile samples in metrics and tracing, {name}: {share:.1%} (target: under 10%)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    quick = parser.parse_args().quick
    silence_retries()
    with temporary_broker() as broker:
        uvloop.run(measure_scrapes(broker.address, 10_000 if quick else 100_000))
        uvloop.run(measure_throughput(broker.address, *((3000, 1) if quick else (50_000, 3))))


if __name__ == "__main__":
    main()
