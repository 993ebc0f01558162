"""The tasks that follow other processes' partitions, so that they can take over at once."""

import time
from collections.abc import Set

import structlog

from streams.reading.tasks import PartitionTasks, Serve

log = structlog.get_logger()

_RETRY_SECONDS = 10


class Standbys(PartitionTasks):
    def __init__(self) -> None:
        super().__init__()
        self._retry_at = 0.0

    def promote(self, number: int, serve: Serve, owners: PartitionTasks) -> None:
        """Make the partition's task one of `owners`. If none is standing by, a new one."""
        if number not in self.tasks:
            self.start(number, serve)
        owners.tasks[number] = self.tasks.pop(number)
        assignment = owners.assignments[number] = self.assignments.pop(number)
        assignment.promoted.set()
        assignment.beat()

    async def drop_failed(self) -> None:
        """No failure of a standby is worth the partitions that this process owns."""
        failed = {number: task for number, task in self.tasks.items() if task.done()}
        for number, task in failed.items():
            log.warning("standby_dropped", partition=number, error=type(task.exception()).__name__)
            self._retry_at = time.monotonic() + _RETRY_SECONDS
        await self.stop(failed)

    async def keep(self, numbers: Set[int], serve: Serve) -> None:
        await self.stop(self.tasks.keys() - numbers)
        if time.monotonic() >= self._retry_at:
            for number in numbers - self.tasks.keys():
                self.start(number, serve)
