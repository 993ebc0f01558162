"""What metrics and tracing cost the job table: `python -m benchmarks.signals [--quick]`."""

import argparse
import json
import logging
import os
import signal
import socket
import statistics
import subprocess
import sys
import time
import traceback

from benchmarks import workload
from tests.oncall.collector import Collector
from tests.oncall.http_server import http_server
from tests.support import Deployment, wait_for
from tests.support.brokers import temporary_broker

SCRAPE_TARGET_SECONDS = 0.1
COST_TARGET = 0.9
COMPARED = ("bare", "default", "collector that never answers")
STEPS = len(workload.HISTORY)


def deploy(broker):
    return Deployment(broker, workload.CONFIG, partitions=workload.PARTITIONS)


def publish(deployment, jobs, steps):
    """The first steps of the table's workload, for each job."""
    for step in range(steps):
        events = [workload.step(workload.job_id("signals", n), step) for n in range(jobs)]
        deployment.publish_many(events[0][0], (json.loads(value) for _, _, value in events))


def scrape_seconds(table):
    def once():
        began = time.perf_counter()
        table.metrics()
        return time.perf_counter() - began

    return [once() for _ in range(50)]


def measure_scrapes(broker, jobs):
    with deploy(broker) as deployment:
        table = deployment.start("table")
        empty = statistics.median(scrape_seconds(table))
        publish(deployment, jobs, 1)
        wait_for(lambda: table.metric("onetake_jobs") == jobs, "the jobs to be open")
        full = scrape_seconds(table)
    print(
        f"scrape with {jobs:,} open jobs: median {statistics.median(full) * 1000:.1f} ms, "
        f"slowest {max(full) * 1000:.1f} ms = {max(full) / SCRAPE_TARGET_SECONDS:.2f} of target; "
        f"{statistics.median(full) / empty:.2f} times an empty table's"
    )


def drain(broker, jobs, variant, env):
    """One table process over a backlog: seconds, CPU seconds, and the share spent on signals."""
    with deploy(broker) as deployment:
        publish(deployment, jobs, STEPS)
        child = ["--table", variant, str(deployment.config_path), str(STEPS * jobs)]
        command = [sys.executable, "-m", "benchmarks.signals", *child]
        done = subprocess.run(command, env=os.environ | env, capture_output=True, check=True)
    return json.loads(done.stdout)


def timed_table(variant, config, events):
    """The real role, timed from its first batch to the commit of its last."""
    from pathlib import Path

    from onetake.config import load_settings
    from onetake.role_names import RoleName
    from onetake.roles import run_role
    from processors.lifecycle import census, metrics, role, shelf, spans
    from processors.lifecycle.table import JobTable

    if variant == "bare":
        role.trace = metrics.Counters.observe = census.Census.count = lambda *_: None
        shelf.group_of = lambda _: ("", 0)
    apply, committed = JobTable.apply, JobTable.committed
    began, applied, left = [], {}, [int(events)]

    ours = {module.__file__ for module in (census, metrics, spans)}
    samples = []

    def sample(_, frame):
        if began:
            samples.append(
                any(f.f_code.co_filename in ours for f, _ in traceback.walk_stack(frame))
            )

    signal.signal(signal.SIGPROF, sample)
    signal.setitimer(signal.ITIMER_PROF, 0.004, 0.004)

    def counting_apply(table, inputs, batch):
        began[:] = began or (time.perf_counter(), time.process_time())
        applied[id(table)] = applied.get(id(table), 0) + len(inputs)
        apply(table, inputs, batch)

    def stop_after_last(table):
        committed(table)
        left[0] -= applied.pop(id(table), 0)
        if left[0] <= 0:
            took = [time.perf_counter() - began[0], time.process_time() - began[1]]
            print([*took, statistics.fmean(samples)], flush=True)
            os._exit(0)

    JobTable.apply, JobTable.committed = counting_apply, stop_after_last
    run_role(RoleName.TABLE, load_settings(Path(config)))


def measure_throughput(broker, jobs, rounds):
    with socket.create_server(("127.0.0.1", 0)) as silent, http_server(lambda *_: (200, b"")) as up:

        def exporting_to(port):
            return Collector().listens_at(port, "http/protobuf").env

        sampled = {"OTEL_TRACES_SAMPLER": "traceidratio", "OTEL_TRACES_SAMPLER_ARG": "0.01"}
        variants = {
            "bare": {},
            "default": {},
            "collector that never answers": exporting_to(silent.getsockname()[1]),
            "collector, 1% of traces": exporting_to(up) | sampled,
            "collector, every trace": exporting_to(up),
        }
        drain(broker, jobs // 4, "bare", {})  # Warms the broker up.
        runs = {name: [] for name in variants}
        for name in (*variants, *COMPARED * (rounds - 1)):
            runs[name].append(drain(broker, jobs, name, variants[name]))
    best = {name: [min(column) for column in zip(*runs[name], strict=True)] for name in runs}
    print("throughput, against a table with no metrics or tracing:")
    for name, (seconds, cpu, _) in best.items():
        note = f"  (best of {rounds}; target {COST_TARGET})" if name in COMPARED[1:] else ""
        print(
            f"  {name:30} {STEPS * jobs / seconds:7,.0f} events/s  {best['bare'][0] / seconds:.2f}"
            f"  by CPU time {best['bare'][1] / cpu:.2f}{note}"
        )
    # Two runs can differ by more than the target, while a share of one run's samples does not.
    for name in COMPARED[1:]:
        share = statistics.fmean(run[2] for run in runs[name])
        print(f"profile samples in metrics and tracing, {name}: {share:.1%} (target: under 10%)")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--table", nargs=3, help=argparse.SUPPRESS)
    asked = parser.parse_args()
    if asked.table:
        return timed_table(*asked.table)
    logging.getLogger("aiokafka").setLevel(logging.ERROR)
    with temporary_broker() as broker:
        measure_scrapes(broker, 10_000 if asked.quick else 100_000)
        return measure_throughput(broker, *((3000, 1) if asked.quick else (15_000, 3)))


if __name__ == "__main__":
    main()
