"""The bytes that a job leaves in Kafka, before compaction."""

from pathlib import Path

from benchmarks.table.bench import Bench
from benchmarks.table.driver import Driver, driving
from benchmarks.table.latencies import EVENTS_A_SECOND, paced
from benchmarks.table.report import figure
from benchmarks.table.speed import live_rate
from benchmarks.workload import EVENTS_PER_JOB
from tests.support.brokers import temporary_broker

_KINDS = {
    "Inputs": ("uploads", "status", "cancels"),
    "Transitions and commands": ("transitions", "commands"),
    "State": ("state",),
    "All": ("*",),
}


async def size(bench: Bench) -> None:
    with temporary_broker(properties={"log.cleaner.backoff.ms": 3_600_000}) as broker:
        async with driving(broker.address) as driver:
            driver.deployment.start("table")
            jobs = bench.scaled(1200)
            await paced(driver, "slow", jobs * EVENTS_PER_JOB / EVENTS_A_SECOND)
            _report(f"at {EVENTS_A_SECOND} events/s", broker.folder, driver, jobs)
        async with driving(broker.address) as driver:
            driver.deployment.start("table")
            await live_rate(driver, "fast", jobs := bench.scaled(20_000))
            _report("at full speed", broker.folder, driver, jobs)


def _report(pace: str, folder: Path, driver: Driver, jobs: int) -> None:
    for kind, topics in _KINDS.items():
        logs = (
            log for each in topics for log in folder.rglob(f"{driver.kafka.topic(each)}-*/*.log")
        )
        figure(f"{kind}, {pace}", [sum(log.stat().st_size for log in logs) / jobs], "bytes a job")
