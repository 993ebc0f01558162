"""Reads chosen partitions with a client of its own: first what they hold, then what is added."""

import contextlib
import math
import time
from collections.abc import AsyncIterator, Iterable, Sequence
from typing import NamedTuple

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition

from schemas.settings.kafka import KafkaSettings
from schemas.topics import Topic
from streams.kafka.clients import new_consumer, started
from streams.kafka.fetch_patches import LONGEST_WAIT_MILLIS, limit_wait, poll
from streams.kafka.shapes import TopicWatch, watching
from streams.role import Assignment

_POLL_MILLIS = 2600
_QUIET_SECONDS = 2


class Partition(NamedTuple):
    topic: Topic
    number: int


class Bounds(NamedTuple):
    """A partition's oldest offset, and its last stable offset."""

    start: int
    end: int
    topic_id: str | None = None
    """Store it with a position, which means nothing in a topic that was created again."""


class Batch(NamedTuple):
    """Consecutive committed records of one partition. A quiet one gets empty batches, 2 s apart
    at first, and then as far apart as a fetch waits.
    """

    partition: Partition
    records: Sequence[ConsumerRecord]
    start: int
    """The `position` of the batch before, or where reading began."""
    position: int
    """The next offset to read. Commit markers take offsets, so it may be past the last record."""
    caught_up: bool
    """Nothing more was committed to the partition when this was fetched."""


class Follower:
    """Keeps its assignment's lag, positions and heartbeat up to date."""

    def __init__(
        self,
        consumer: AIOKafkaConsumer,
        partitions: dict[Partition, TopicPartition],
        assignment: Assignment,
        watch: TopicWatch,
    ) -> None:
        self._watch = watch
        self._consumer = consumer
        self._partitions = partitions
        self._assignment = assignment
        self._positions: dict[Partition, int] = {}
        self._last_batch: dict[Partition, tuple[float, int | None]] = {}
        """When each partition last gave a batch, and from which fetch."""
        self.bounds: dict[Partition, Bounds] = {}

    async def refresh_bounds(self) -> None:
        partitions = list(self._partitions.values())
        starts = await self._consumer.beginning_offsets(partitions)
        ends = await self._consumer.end_offsets(partitions)
        self.bounds = {
            each: Bounds(starts[tp], ends[tp], self._watch.shapes[tp.topic].id)
            for each, tp in self._partitions.items()
        }

    def seek(self, partition: Partition, position: int) -> None:
        """If retention has passed `position`, the first batch spans what was deleted."""
        self._positions[partition] = position
        self._consumer.seek(
            self._partitions[partition], max(position, self.bounds[partition].start)
        )

    async def replay(self, end: int | None = None) -> AsyncIterator[Batch]:
        """The batches until at least `end`, or else the end of each partition's `bounds`."""
        ends = {each: bounds.end if end is None else end for each, bounds in self.bounds.items()}
        while any(self._positions[each] < ends[each] for each in ends):
            async for batch in self._poll():
                yield batch

    async def tail(self) -> AsyncIterator[Batch]:
        """The batches that follow, for ever."""
        while True:
            async for batch in self._poll():
                yield batch

    async def _poll(self) -> AsyncIterator[Batch]:
        fetched = await poll(self._consumer, _POLL_MILLIS)
        self._watch.check_ids()
        # All are made before any is handled, as the client goes on fetching meanwhile.
        batches = [
            await self._batch(each, fetched.get(tp, ())) for each, tp in self._partitions.items()
        ]
        self._report()
        for batch in filter(None, batches):
            yield batch
            self._positions[batch.partition] = batch.position
            self._report()

    async def _batch(self, partition: Partition, records: Sequence[ConsumerRecord]) -> Batch | None:
        consumer, tp, now = self._consumer, self._partitions[partition], time.monotonic()
        start, position = self._positions[partition], await consumer.position(tp)
        fetch, end = consumer.last_poll_timestamp(tp), consumer.last_stable_offset(tp)
        caught_up = end is not None and position >= end
        given_at, given_fetch = self._last_batch.get(partition, (-math.inf, None))
        still_quiet = caught_up and fetch != given_fetch and now - given_at > _QUIET_SECONDS
        if position == start and not still_quiet:
            return None
        self._last_batch[partition] = now, fetch
        return Batch(partition, records, start, position, caught_up)

    def _report(self) -> None:
        consumer, assignment, lag = self._consumer, self._assignment, 0
        positions = dict(assignment.positions)
        for each, tp in self._partitions.items():
            positions[tp] = position = self._positions[each]
            lag += max(0, (consumer.last_stable_offset(tp) or self.bounds[each].end) - position)
        assignment.lag = lag
        assignment.finished_until(positions)
        assignment.polled(consumer, self._partitions.values())


@contextlib.asynccontextmanager
async def following(
    kafka: KafkaSettings,
    partitions: Iterable[Partition],
    assignment: Assignment | None = None,
    fetch_wait_millis: int = 500,
    longest_wait_millis: int = LONGEST_WAIT_MILLIS,
) -> AsyncIterator[Follower]:
    """A follower at the start of each partition. It raises if one's topic is created again."""
    named = {each: TopicPartition(kafka.topic(each.topic), each.number) for each in partitions}
    needed = {each.topic: each.partition + 1 for each in sorted(named.values())}
    assignment = assignment or Assignment(0)
    async with (
        started(new_consumer(kafka, fetch_max_wait_ms=fetch_wait_millis), kafka) as consumer,
        watching(consumer, needed, assignment) as watch,
    ):
        limit_wait(consumer, longest_wait_millis)
        consumer.assign(list(named.values()))
        follower = Follower(consumer, named, assignment, watch)
        await follower.refresh_bounds()
        for partition, bounds in follower.bounds.items():
            follower.seek(partition, bounds.start)
        yield follower
