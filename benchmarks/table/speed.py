"""Throughput, for us and for the peers."""

import asyncio
import functools
import json
from bisect import bisect_right
from typing import NamedTuple

from pydantic import TypeAdapter

from benchmarks import workload
from benchmarks.table.driver import Driver, Packed, pack
from benchmarks.table.engines import Engine
from benchmarks.workload import EVENTS_PER_JOB, HISTORY
from schemas.emissions import StartCommand, Transition

_FIRST_BATCH_MILLIS = 100


class Drain(NamedTuple):
    """Events a second through a backlog, until the last transition."""

    whole: float
    second_half: float
    """Without most of the time in which Java compiles its code."""


@functools.lru_cache(2)
def _waves(run: str, jobs: int, one_topic: bool) -> list[Packed]:
    return [pack(wave, one_topic) for wave in workload.waves(run, jobs)]


async def preload(driver: Driver, run: str, jobs: int) -> int:
    """Returns when Kafka took the first event."""
    sent_at = []
    for wave in _waves(run, jobs, driver.one_topic):
        sent_at.append(await driver.send(wave))
        # Waves must differ in their time, which is all that orders one topic against another.
        await asyncio.sleep(0.002)
    return sent_at[0]


async def drain(driver: Driver, engine: Engine, jobs: int) -> Drain:
    await preload(driver, "drain", jobs)
    since = await driver.ends("transitions")
    engine.start(driver.deployment)
    times = await driver.checked_times(jobs, since)
    if engine.same_records:
        await _check_records(driver, "commands", StartCommand, jobs)
        await _check_records(driver, "transitions", Transition, jobs * len(HISTORY))

    def rate_after(start: int) -> float:
        # A batch was worked on before any of it was written, so the one at the start can't count.
        untimed = bisect_right(times, start + _FIRST_BATCH_MILLIS)
        if untimed == len(times):
            return float("nan")  # Too short to time.
        events = jobs * EVENTS_PER_JOB * (1 - untimed / len(times))
        return events / (times[-1] - times[untimed - 1]) * 1000

    return Drain(rate_after(times[0]), rate_after(times[len(times) // 2]))


async def _check_records(driver: Driver, topic: str, kind: type, count: int) -> None:
    """The count, and that the last of each fetch is a record that we could have written."""
    found, adapter = 0, TypeAdapter(kind)
    async for records in driver.read(topic):
        found, value = found + len(records), records[-1].value
        if json.loads(adapter.dump_json(adapter.validate_json(value))) != json.loads(value):
            raise RuntimeError(f"A record in {topic} is not like ours: {value}")
    if found != count:
        raise RuntimeError(f"{topic} has {found} records, not {count}")


async def live_rate(driver: Driver, run: str, jobs: int) -> float:
    """Jobs a second through a running engine, from the first upload to the last ending."""
    since = await driver.ends("transitions")
    began = await preload(driver, run, jobs)
    times = await driver.checked_times(jobs, since)
    return jobs / (times[-1] - began) * 1000
