"""The log's clock, and the proof that every input until some time has been read.

A timer may fire only when no earlier record is still on its way. So when one looks due we
append a tick and take the broker's stamp on it as the present, then note where every input
ends. The process's own clock plays no part: only its stopwatch does.
"""

import asyncio
import time
from collections.abc import Iterable
from typing import NamedTuple

import structlog
from aiokafka import TopicPartition

from schemas.base import Millis, to_millis
from schemas.settings.kafka import KafkaSettings
from schemas.topics import Topic
from streams.kafka.publisher import KafkaUnavailable, Publisher
from streams.kafka.shapes import Shape
from streams.reading.group import KAFKA_TROUBLE, Group
from streams.table.watermarks import HighWatermarks
from streams.waiting import until_set

log = structlog.get_logger()

_RESET_CLOCK_SECONDS = 30
_RETRY_SECONDS = 0.5
_POLL_SECONDS = 0.01
_BRIEF_WAIT_SECONDS = 1


class Barrier(NamedTuple):
    """A partition that has applied its inputs until `ends` has seen everything until `at`."""

    at: Millis
    ends: dict[TopicPartition, int]
    shapes: dict[str, Shape]
    """The inputs as they were after `at`. It holds only for an owner that reads just those."""


class LogClock:
    """Shared by a process's partitions, so that timers due together cost one tick."""

    def __init__(
        self,
        kafka: KafkaSettings,
        inputs: Iterable[Topic],
        partitions: int,
        group: Group,
        watermarks: HighWatermarks,
    ) -> None:
        self._kafka = kafka
        self._group = group
        self._watermarks = watermarks
        self._partitions = partitions
        self._inputs = {kafka.topic(topic): topic for topic in inputs}
        self._shapes: dict[str, Shape] = {}
        self._finished: dict[TopicPartition, int] = {}
        self._offset = 0.0
        self._next: asyncio.Future[Barrier] | None = None
        self._wanted = asyncio.Event()
        self.is_set = asyncio.Event()
        self.expecting_misplaced: set[int] = set()
        """Partitions with reason to expect misplaced records."""

    def now(self) -> Millis:
        """The broker's time, a little behind: the stamp is older than our reading of it."""
        return to_millis(time.monotonic() + self._offset)

    def next_barrier(self) -> asyncio.Future[Barrier]:
        if self._next is None:
            self._next = asyncio.get_running_loop().create_future()
            self._wanted.set()
        return self._next

    async def run(self) -> None:
        async with Publisher(self._kafka) as publisher:
            while True:
                self._wanted.clear()
                asked, self._next = self._next, None
                await self._answer(asked, publisher)
                await until_set(self._wanted, _RESET_CLOCK_SECONDS)

    async def _answer(self, asked: asyncio.Future[Barrier] | None, publisher: Publisher) -> None:
        while True:
            try:
                at = await publisher.tick()
                self._offset = at / 1000 - time.monotonic()
                self.is_set.set()
                if asked:
                    # A record can still be appended within the tick's own millisecond.
                    asked.set_result(await self._barrier(at - 1))
                return
            except (KafkaUnavailable, *KAFKA_TROUBLE) as error:
                log.warning("tick_failed", error=type(error).__name__)
                await asyncio.sleep(_RETRY_SECONDS)

    async def _barrier(self, at: Millis) -> Barrier:
        shapes = await self._watermarks.shapes(self._inputs)
        if shapes != self._shapes:
            self._shapes, self._finished = shapes, {}
        direct: list[TopicPartition] = []
        rerouted: list[TopicPartition] = []
        for name, shape in shapes.items():
            kind = rerouted if self._inputs[name] is Topic.REROUTED else direct
            kind += [TopicPartition(name, number) for number in range(shape.partitions)]
        ends = await self._watermarks.of(direct)
        if rerouted:
            await self._await_rerouting(ends)
            ends |= await self._watermarks.of(rerouted)
        return Barrier(at, ends, shapes)

    async def _await_rerouting(self, ends: dict[TopicPartition, int]) -> None:
        """Wait for every partition to pass on what it holds of the others' records.

        Nobody can tell that a record is misplaced without reading it, so there is always a
        brief wait for a partition that is behind. It is long only if a partition expects some,
        and then runs from when a laggard last moved.
        """
        began = moved = time.monotonic()
        # Producers then place most keys elsewhere than we do.
        has_grown = any(shape.partitions > self._partitions for shape in self._shapes.values())
        while behind := [p for p, end in ends.items() if self._finished.get(p, 0) < end]:
            limit = moved + self._kafka.misplaced_wait_seconds
            if time.monotonic() > (
                limit if self.expecting_misplaced or has_grown else began + _BRIEF_WAIT_SECONDS
            ):
                return
            async with asyncio.timeout(self._kafka.request_timeout_seconds):
                found = await asyncio.gather(*map(self._group.finished_until, behind))
            for partition, offset in zip(behind, found, strict=True):
                if offset > self._finished.get(partition, 0):
                    # Until its owner notices a new topic, it reports offsets of the old one.
                    self._finished[partition] = min(offset, ends[partition])
                    moved = time.monotonic()
            if any(self._finished.get(partition, 0) < ends[partition] for partition in behind):
                await asyncio.sleep(_POLL_SECONDS)
