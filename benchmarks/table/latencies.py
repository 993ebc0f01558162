"""Milliseconds from sending an event to reading its transition, at a steady rate."""

import asyncio
import json
import statistics
import time

from benchmarks import workload
from benchmarks.table.driver import Driver, driving
from benchmarks.table.engines import Engine
from benchmarks.table.speed import live_rate
from benchmarks.workload import EVENTS_PER_JOB, HISTORY

EVENTS_A_SECOND = 200
_BEHIND_MILLIS = 1000


async def latencies(
    brokers: str, engine: Engine, warm_up_seconds: float, run_seconds: list[float]
) -> list[list[float]]:
    async with driving(brokers, one_topic=engine.one_topic) as driver:
        engine.start(driver.deployment)
        await live_rate(driver, "started", 20)
        runs = []
        for number, seconds in enumerate([warm_up_seconds, *run_seconds]):
            runs.append(await paced(driver, f"run{number}", seconds))
            if statistics.median(runs[-1]) > _BEHIND_MILLIS:
                # A commit for each record may not keep up, and more runs would only take minutes.
                print(f"  {engine.name} falls behind, so this is its last run alone:")
                return runs[-1:]
        return runs[1:]


async def paced(driver: Driver, run: str, seconds: float) -> list[float]:
    jobs = round(seconds * EVENTS_A_SECOND / EVENTS_PER_JOB)
    events = [event for wave in workload.waves(run, jobs, open_jobs=80) for event in wave]
    sent_at, delays = {}, []

    async def send() -> None:
        began, sends = time.monotonic(), {}
        for number, event in enumerate(events):
            await asyncio.sleep(began + number / EVENTS_A_SECOND - time.monotonic())
            topic, key, value = event
            state = "queued" if topic == "uploads" else json.loads(value).get("state")
            sent_at[key, state] = time.monotonic()
            if key in sends:
                # Long done, unless the machine stalled: a cancel must not overtake the last status.
                await sends[key]
            sends[key] = await driver.enqueue(event)
        await asyncio.gather(*sends.values())

    since = await driver.ends("transitions")
    async with driver.reader("transitions", "latest") as reader, asyncio.TaskGroup() as group:
        group.create_task(send())
        while len(delays) < jobs * len(HISTORY):
            record = await asyncio.wait_for(reader.getone(), 30)
            sent = sent_at[record.key, json.loads(record.value)["to"]]
            delays.append(1000 * (time.monotonic() - sent))
    await driver.checked_times(jobs, since)
    return delays
