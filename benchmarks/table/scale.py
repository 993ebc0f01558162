"""The table with many rows: timers, memory and restoring."""

import asyncio
import json
import time
from collections.abc import Callable
from datetime import datetime

import psutil

from benchmarks import workload
from benchmarks.table.driver import Driver
from tests.support.role_process import RoleProcess

_EXPIRING_A_SECOND = 100
_OPENED_AT_ONCE = 4000


async def open_jobs(driver: Driver, run: str, count: int, *, running: bool = False) -> None:
    """Jobs that stay open, each with its deadline armed."""
    since, steps = await driver.ends("transitions"), (0, 1) if running else (0,)
    for start in range(0, count, _OPENED_AT_ONCE):
        ids = [workload.job_id(run, n) for n in range(start, min(count, start + _OPENED_AT_ONCE))]
        for step in steps:
            await driver.send(driver.pack(workload.step(job_id, step) for job_id in ids))
    await driver.until_written(count * len(steps), since)


def resident_bytes(process: RoleProcess) -> int:
    return psutil.Process(process.pid).memory_info().rss


async def lateness(driver: Driver, run: str, count: int) -> list[float]:
    """Milliseconds from each deadline until a reader has its event."""
    late = []

    async def send() -> None:
        for number in range(count):
            job_id = workload.job_id(run, number)
            await driver.send(driver.pack([workload.upload(job_id, deadline_seconds=2)]))
            await asyncio.sleep(1 / _EXPIRING_A_SECOND)

    async with driver.reader("deadlines", "latest") as reader, asyncio.TaskGroup() as group:
        group.create_task(send())
        while len(late) < count:
            record = await asyncio.wait_for(reader.getone(), 30)
            due = 1000 * datetime.fromisoformat(json.loads(record.value)["deadline_at"]).timestamp()
            if record.timestamp < round(due):
                raise RuntimeError("A deadline fired early")
            late.append(1000 * time.time() - due)
    # Left unconfirmed, their cancels would be sent again during the next run.
    confirmations = (workload.confirm_cancel(workload.job_id(run, n)) for n in range(count))
    await driver.send(driver.pack(confirmations))
    return late


async def bare_read_seconds(driver: Driver) -> float:
    began = time.monotonic()
    async for _ in driver.read("state"):
        pass
    return time.monotonic() - began


async def restore_seconds(driver: Driver, jobs: int) -> float:
    """After kill -9, from the new process's assignment until it is ready."""
    driver.deployment.kill("table")
    table = driver.deployment.launch("table", {"ONETAKE_LOG_LEVEL": "info"})
    await until(lambda: "partitions_assigned" in table.output())
    began = time.monotonic()
    await until(lambda: table.answers("/ready"))
    seconds = time.monotonic() - began
    if (restored := table.metric("onetake_jobs")) != jobs:
        raise RuntimeError(f"Restored {restored} open jobs of {jobs}")
    return seconds


async def until(condition: Callable[[], bool]) -> None:
    async with asyncio.timeout(600):
        while not await asyncio.to_thread(condition):  # noqa: ASYNC110
            await asyncio.sleep(0.05)
