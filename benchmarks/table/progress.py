"""Progress reports for random open jobs. Each has a new number, and so changes its row."""

import asyncio
import json
import random

from benchmarks import workload
from benchmarks.table.driver import Driver

_MOST_REPORTS = 10**8
_GIVE_UP_SECONDS = 600


class ProgressReports:
    def __init__(self, driver: Driver, run: str, jobs: int) -> None:
        self.jobs = jobs
        self._driver = driver
        self._run = run
        self._random = random.Random(jobs)
        self._sent = 0

    async def rate(self, count: int) -> float:
        """Reports a second, from the first that Kafka took to the last row that was stored."""
        driver, events, wanted = self._driver, [], {}
        for _ in range(count):
            self._sent += 1
            job_id = workload.job_id(self._run, self._random.randrange(self.jobs))
            events.append(workload.progress(job_id, self._sent, self._sent / _MOST_REPORTS))
            wanted[job_id.encode()] = self._sent
        packed, since = driver.pack(events), await driver.ends("state")
        # A report emits nothing. A null after each partition's last brings a rejection to wait for.
        for _, _, records in packed:
            records.append((b"last", None, []))
        async with driver.reader("rejections", "latest") as rejections:
            began = await driver.send(packed)
            for _ in packed:
                await asyncio.wait_for(rejections.getone(), _GIVE_UP_SECONDS)
        stored = {}
        async for records in driver.read("state", since):
            stored.update((record.key, record) for record in records if record.key in wanted)
        right = sum(json.loads(row.value)["sequence"] == wanted[key] for key, row in stored.items())
        if right != len(wanted):
            raise RuntimeError(f"Only {right} of {len(wanted)} rows hold their last report")
        return count / (max(row.timestamp for row in stored.values()) - began) * 1000
