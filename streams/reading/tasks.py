"""A task for each of some partitions."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable

from streams.role import Assignment

Serve = Callable[[Assignment], Awaitable[None]]


class PartitionTasks:
    def __init__(self) -> None:
        self.assignments: dict[int, Assignment] = {}
        self.tasks: dict[int, asyncio.Future[None]] = {}

    def start(self, number: int, serve: Serve) -> None:
        self.assignments[number] = Assignment(number)
        self.tasks[number] = asyncio.ensure_future(serve(self.assignments[number]))

    async def stop(self, numbers: Iterable[int]) -> None:
        """An assignment stays until its task has ended, for those who wait for that."""
        stopping = {number: self.tasks.pop(number) for number in list(numbers)}
        for task in stopping.values():
            task.cancel()
        await asyncio.gather(*stopping.values(), return_exceptions=True)
        for number in stopping:
            del self.assignments[number]
