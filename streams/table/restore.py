"""Reads a partition's stored rows, and the input positions that were stored with them."""

import asyncio
import math
import time
from collections.abc import Callable

from schemas.base import Millis
from streams.kafka.shapes import TopicChanged, is_recreated
from streams.reading.follower import Batch, Follower
from streams.role import Assignment
from streams.table.checkpoint import CHECKPOINT_KEY, Checkpoint
from streams.table.logic import Table
from streams.waiting import until_first_ends

_NEAR_RECORDS = 1000
_STANDBY_PAUSE_SECONDS = 0.25
"""So that a standby reads many of a busy owner's commits at a time."""
_LONGEST_ABSENCE_SECONDS = 3600
"""Well under the time for which compaction keeps a deleted row's tombstone."""


class Restore:
    def __init__(self, table: Table) -> None:
        self._table = table
        self._checkpoint = b"{}"
        self._position = 0
        self._topic_id: str | None = None
        self._read_at: float | None = None

    @property
    def checkpoint(self) -> Checkpoint:
        return Checkpoint.model_validate_json(self._checkpoint)

    async def stand_by(
        self, follower: Follower, assignment: Assignment, now: Callable[[], Millis]
    ) -> None:
        """Keep up with the owner, until the partition is ours."""

        async def follow() -> None:
            async for batch in follower.tail():
                self._take(batch)
                self._table.next_due(now())  # Drops the timers of rows that have gone.
                if batch.caught_up:
                    assignment.warm = True
                    await asyncio.sleep(_STANDBY_PAUSE_SECONDS)

        self._resume(follower)
        await until_first_ends(follow(), assignment.promoted.wait())

    async def catch_up(self, follower: Follower) -> None:
        """Read what the previous owner has committed, for as long as we are gaining on it."""
        self._resume(follower)
        read_until, gap = self._position, math.inf
        while True:
            [(_, end, _)] = follower.bounds.values()
            if not _NEAR_RECORDS < end - read_until < gap:
                return
            await self.until(follower, end)
            await follower.refresh_bounds()
            read_until, gap = end, end - read_until

    async def until(self, follower: Follower, end: int) -> None:
        async for batch in follower.replay(end):
            self._take(batch)

    def _resume(self, follower: Follower) -> None:
        [(partition, bounds)] = follower.bounds.items()
        if self._position:
            if is_recreated(self._topic_id, bounds.topic_id) or self._position > bounds.end:
                raise TopicChanged
            follower.seek(partition, self._position)
        self._topic_id = bounds.topic_id

    def _take(self, batch: Batch) -> None:
        now = time.time()  # Unlike the stopwatch, it runs on while a machine is suspended.
        if self._read_at and now - self._read_at > _LONGEST_ABSENCE_SECONDS:
            raise TimeoutError
        for record in batch.records:
            if (key := record.key.decode()) == CHECKPOINT_KEY:
                self._checkpoint = record.value
            else:
                self._table.restore(key, record)
        self._position, self._read_at = batch.position, now
