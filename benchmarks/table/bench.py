"""What the measures of one run share. Each part is made when it is first needed."""

import contextlib
import functools
from dataclasses import dataclass

from benchmarks.table.brokers import one_broker
from benchmarks.table.driver import Driver, driving
from benchmarks.table.scale import open_jobs

OPEN = "open"
"""The run that a filled table's job ids are named after."""


@dataclass
class Bench:
    size: float
    runs: int
    _running: contextlib.AsyncExitStack
    _crowded: Driver | None = None

    def scaled(self, count: int) -> int:
        return max(1, round(count * self.size))

    @functools.cached_property
    def broker(self) -> str:
        return self._running.enter_context(one_broker())

    @property
    def many(self) -> int:
        return self.scaled(1_000_000)

    async def crowded(self) -> Driver:
        """One table process with `many` running jobs."""
        if not self._crowded:
            self._crowded = await self._running.enter_async_context(driving(self.broker))
            self._crowded.deployment.start("table")
            await open_jobs(self._crowded, OPEN, self.many, running=True)
        return self._crowded
