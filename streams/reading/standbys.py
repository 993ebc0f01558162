"""The tasks that follow other processes' partitions, so that they can take over at once."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Set

import structlog

from streams.role import Assignment

log = structlog.get_logger()

Serve = Callable[[Assignment], Awaitable[None]]

_RETRY_SECONDS = 10


class Standbys:
    def __init__(self) -> None:
        self.assignments: dict[int, Assignment] = {}
        self._tasks: dict[int, asyncio.Future[None]] = {}
        self._retry_at = 0.0

    def promote(self, number: int, serve: Serve) -> tuple[Assignment, asyncio.Future[None]]:
        """The partition's task, which is now its owner. If none is standing by, a new one."""
        if number not in self._tasks:
            self._start(number, serve)
        assignment = self.assignments.pop(number)
        assignment.promoted.set()
        assignment.beat()
        return assignment, self._tasks.pop(number)

    async def drop_failed(self) -> None:
        """No failure of a standby is worth the partitions that this process owns."""
        failed = {number: task for number, task in self._tasks.items() if task.done()}
        for number, task in failed.items():
            log.warning("standby_dropped", partition=number, error=type(task.exception()).__name__)
            self._retry_at = time.monotonic() + _RETRY_SECONDS
        await self._stop(failed.keys())

    async def keep(self, numbers: Set[int], serve: Serve) -> None:
        await self._stop(self._tasks.keys() - numbers)
        if time.monotonic() >= self._retry_at:
            for number in numbers - self._tasks.keys():
                self._start(number, serve)

    def _start(self, number: int, serve: Serve) -> None:
        self.assignments[number] = Assignment(number)
        self._tasks[number] = asyncio.ensure_future(serve(self.assignments[number]))

    async def _stop(self, numbers: Set[int]) -> None:
        tasks = [self._tasks.pop(number) for number in numbers]
        for number, task in zip(numbers, tasks, strict=True):
            del self.assignments[number]
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
