"""Merges partitions of several topics in the order in which the broker appended them."""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Mapping
from operator import itemgetter

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition

from schemas.base import Millis
from schemas.topics import Topic
from streams.kafka.fetch_patches import poll
from streams.kafka.headers import traceparent_in
from streams.kafka.patches import fetch_in_step
from streams.table.logic import ORIGIN_HEADER, Input

_WAITING_BYTES = 16 * 2**20

_Entry = tuple[Millis, "_Source", int, Input]
"""With the time by which it is merged first, and the offset at which we read it."""
_TIME = itemgetter(0)


class _Source:
    def __init__(self, topic: Topic, partition: TopicPartition, position: int, end: int) -> None:
        self.topic = topic
        self.partition = partition
        self.fetched_until = position
        self.end = end
        self.latest = 0
        self.current_until = math.inf
        """The time as of which `end` is known. Infinite while a fetch waits at the broker."""
        self.paused_at_fetch: int | None = None
        self.waiting: list[_Entry] = []

    @property
    def position(self) -> int:
        return self.waiting[0][2] if self.waiting else self.fetched_until

    @property
    def complete_until(self) -> float:
        """No record of this topic that is earlier than this is still to be fetched."""
        if self.topic is Topic.REROUTED:
            # Its records keep their first time, so they are in no order that we could wait on.
            return math.inf
        return self.latest if self.fetched_until < self.end else self.current_until

    def add(self, records: list[ConsumerRecord]) -> None:
        read = _rerouted if self.topic is Topic.REROUTED else self._direct
        at = self.waiting[-1][0] if self.waiting else 0
        for record in records:
            entry = read(record)
            # Within a topic the order is the offsets', even where the times run backwards.
            at = entry.at if entry.at > at else at
            self.waiting.append((at, self, record.offset, entry))
        self.latest = max(self.latest, records[-1].timestamp)

    def holds_more_than(self, most: int) -> bool:
        sizes = (len(entry[3].value or b"") for entry in self.waiting)
        return len(self.waiting) > most or sum(sizes) > _WAITING_BYTES

    def count_until(self, at: float) -> int:
        return bisect_right(self.waiting, at, key=_TIME)

    def _direct(self, record: ConsumerRecord) -> Input:
        trace = traceparent_in(record.headers) if record.headers else None
        return Input(
            record.timestamp, self.topic, record.partition, record.offset, record.value, trace
        )


def _rerouted(record: ConsumerRecord) -> Input:
    trace = traceparent_in(record.headers)
    try:
        _, at, topic, partition, offset = dict(record.headers)[ORIGIN_HEADER].decode().split()
        return Input(int(at), Topic(topic), int(partition), int(offset), record.value, trace)
    except (KeyError, AttributeError, ValueError):
        # Not written by us. The table rejects it.
        return Input(record.timestamp, Topic.REROUTED, record.partition, record.offset, None, trace)


class Inputs:
    def __init__(self, consumer: AIOKafkaConsumer) -> None:
        self._consumer = consumer
        fetch_in_step(consumer)
        self._recheck = False
        self._sources: dict[TopicPartition, _Source] = {}

    def open(
        self,
        topics: Mapping[TopicPartition, Topic],
        positions: Mapping[TopicPartition, int],
        ends: Mapping[TopicPartition, int],
    ) -> None:
        self._consumer.assign(list(topics))
        for partition, topic in topics.items():
            position = positions[partition]
            self._consumer.seek(partition, position)
            self._sources[partition] = _Source(topic, partition, position, ends[partition])

    async def take(self, most: int, wait_millis: int) -> list[Input]:
        """The next inputs in order. Waits only if there are none, and only for one answer."""
        until, sources = self._complete_until(), self._sources.values()
        if (ready := sum(source.count_until(until) for source in sources)) < most:
            await self._fetch(0 if ready or self._recheck else wait_millis)
            self._pause_those_ahead(most)
            until = self._complete_until()
        entries: list[_Entry] = []
        for source in sources:
            entries += source.waiting[: min(source.count_until(until), most)]
        taken = sorted(entries, key=_TIME)[:most]
        for source, count in Counter(map(itemgetter(1), taken)).items():
            del source.waiting[:count]
        return [entry[3] for entry in taken]

    @property
    def positions(self) -> dict[TopicPartition, int]:
        """For each partition, the offset of the first record not yet taken."""
        return {partition: source.position for partition, source in self._sources.items()}

    @property
    def unread(self) -> Counter[Topic]:
        unread = Counter[Topic]()
        for source in self._sources.values():
            if (count := source.end - source.position) > 0:
                unread[source.topic] += count
        return unread

    def _complete_until(self) -> float:
        """No record that is still to be fetched has to precede one of this time."""
        return min(source.complete_until for source in self._sources.values())

    async def _fetch(self, wait_millis: int) -> None:
        consumer, sources = self._consumer, self._sources
        seen_before = max(source.latest for source in sources.values())
        fetched = await poll(consumer, wait_millis)
        for partition, records in fetched.items():
            sources[partition].add(records)
        # One broker's answer may be older than another's. It proves its partitions complete only
        # up to its own latest record, or the latest that we had seen before asking.
        complete_until: dict[int, int] = {}
        for partition in fetched:
            answer = consumer.last_poll_timestamp(partition)
            complete_until[answer] = max(
                complete_until.get(answer, seen_before), sources[partition].latest
            )
        self._recheck = len(complete_until) > 1
        for partition, source in sources.items():
            source.fetched_until = await consumer.position(partition)
            source.end = consumer.last_stable_offset(partition) or source.end
            answer = consumer.last_poll_timestamp(partition)
            is_stale = source.paused_at_fetch is not None and source.paused_at_fetch == answer
            source.current_until = (
                source.latest if is_stale else complete_until.get(answer, math.inf)
            )

    def _pause_those_ahead(self, most: int) -> None:
        """Stop fetching a topic that is far ahead of the others, which bounds what waits here."""
        until = self._complete_until()
        for partition, source in self._sources.items():
            if source.latest > until and source.holds_more_than(most):
                self._consumer.pause(partition)
                source.paused_at_fetch = self._consumer.last_poll_timestamp(partition)
            else:
                self._consumer.resume(partition)
