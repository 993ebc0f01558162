"""How fast the index catches up, beside the table: `python -m benchmarks.index [--quick]`."""

import argparse
import asyncio
import os
import time
from contextlib import ExitStack

import psutil

from benchmarks.table.driver import driving
from benchmarks.workload import EVENTS_PER_JOB, PARTITIONS, waves
from processors.index.reader import Index
from schemas.queries import JobFilter
from tests.index.postgres import running_postgres
from tests.support import wait_for
from tests.support.brokers import temporary_broker

SHARE_TARGET = 0.5
ROWS_TARGET = 10_000


def rebuild(deployment):
    """Seconds, and CPU seconds, from a started process with no database to one that is ready."""
    role = deployment.launch("index")
    process = psutil.Process(role.pid)
    wait_for(lambda: role.answers("/live"))
    began, cpu = time.perf_counter(), sum(process.cpu_times()[:2])
    while not role.answers("/ready"):
        time.sleep(0.05)
    took = time.perf_counter() - began, sum(process.cpu_times()[:2]) - cpu
    role.stop()
    return took


async def measure(broker, jobs, databases):
    async with driving(broker) as driver:
        deployment = driver.deployment
        since = await driver.ends("transitions")
        for wave in waves("job", jobs):
            await driver.send(driver.pack(wave))
        table = deployment.start("table")
        first, last = await driver.checked_span(jobs, since)
        table.stop()
        table_seconds = (last - first) / 1000
        records = sum([len(each) async for each in driver.read("state")])
        print(f"table: {jobs * EVENTS_PER_JOB / table_seconds:,.0f} events/s, {records:,} rows")
        for name, config in databases.items():
            deployment.configure({"index": config})
            seconds, cpu = rebuild(deployment)
            index = Index(deployment.settings, PARTITIONS)
            right = await index.count(JobFilter(state=["succeeded"]))
            index.close()
            if right != jobs:
                raise RuntimeError(f"{name} has {right} of {jobs} jobs as succeeded")
            print(
                f"index on {name}: {table_seconds / seconds:.2f} of the table's rate "
                f"(target {SHARE_TARGET}); {records / seconds:,.0f} rows/s "
                f"(target {ROWS_TARGET:,}); {records / cpu:,.0f} per CPU second of the role"
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    jobs = 10_000 if parser.parse_args().quick else 80_000
    with ExitStack() as running:
        broker = os.environ.get("TEST_KAFKA") or running.enter_context(temporary_broker()).address
        postgres = running.enter_context(running_postgres(sync_to_disk=True))
        databases = {"SQLite": {}, "PostgreSQL": {"url": postgres.new_database()}}
        asyncio.run(measure(broker, jobs, databases))


if __name__ == "__main__":
    main()
