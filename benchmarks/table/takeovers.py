"""How long jobs wait while partitions move between two processes."""

import asyncio
import itertools
import signal
import time
from collections.abc import Awaitable, Callable

from benchmarks import workload
from benchmarks.table.driver import Driver
from benchmarks.table.scale import until
from tests.support import Deployment
from tests.support.role_process import RoleProcess

_PROBES_A_SECOND = 40
_AFTERWARDS_SECONDS = 1
_GIVE_UP_SECONDS = 120


async def join(deployment: Deployment) -> None:
    """Until each of the two owns half of the partitions, and stands by for the other half."""

    def is_settled(table: RoleProcess) -> bool:
        half = workload.PARTITIONS // 2
        return table.answers("/ready") and table.metric("onetake_standby_partitions") == half

    deployment.launch("table")
    await until(lambda: all(map(is_settled, deployment.running("table"))))


async def end(how: signal.Signals, deployment: Deployment) -> None:
    _, newest = deployment.running("table")
    newest.send(how)
    await until(lambda: not newest.running)


async def longest_wait(
    driver: Driver, run: str, change: Callable[[Deployment], Awaitable[None]]
) -> float:
    """Seconds from upload to transition, for the slowest of the jobs sent during a change."""
    waiting: dict[bytes, float] = {}

    async def probe() -> None:
        for number in itertools.count():
            _, key, _ = upload = workload.upload(workload.job_id(run, number))
            waiting[key] = time.monotonic()
            await driver.send(driver.pack([upload]))
            if stop.is_set():
                return
            await asyncio.sleep(1 / _PROBES_A_SECOND)

    async def disturb() -> None:
        await change(driver.deployment)
        await asyncio.sleep(_AFTERWARDS_SECONDS)
        stop.set()

    stop, longest = asyncio.Event(), 0.0
    async with (
        asyncio.timeout(_GIVE_UP_SECONDS),
        driver.reader("transitions", "latest") as reader,
        asyncio.TaskGroup() as group,
    ):
        probing = group.create_task(probe())
        group.create_task(disturb())
        while waiting or not probing.done():
            for records in (await reader.getmany(timeout_ms=100)).values():
                longest = max(longest, *(time.monotonic() - waiting.pop(r.key) for r in records))
    return longest
