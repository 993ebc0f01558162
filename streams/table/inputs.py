"""Merges one partition of several topics in the order in which the broker appended them."""

import heapq
import math
from collections import deque
from collections.abc import Mapping
from itertools import islice, takewhile
from operator import itemgetter

import structlog
from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition

from schemas.topics import Topic
from streams.errors import SetupError
from streams.headers import traceparent_in
from streams.table.logic import ORIGIN_HEADER, Input

log = structlog.get_logger()

BATCH_INPUTS = 2000


class PositionPastEnd(SetupError):
    """An input topic is shorter than the table has read, so it is not the same topic."""


class _Source:
    def __init__(self, topic: Topic, partition: TopicPartition, position: int, end: int) -> None:
        self.topic = topic
        self.partition = partition
        self.fetched_until = position
        self.end = end
        self.latest = 0
        self.waiting: deque[tuple[int, _Source, int, Input]] = deque()

    @property
    def position(self) -> int:
        return self.waiting[0][2] if self.waiting else self.fetched_until

    @property
    def complete_until(self) -> float:
        """No record of this topic that is earlier than this is still to be fetched."""
        # Rerouted records keep their first time, so they are in no order that we could wait on.
        behind = self.fetched_until < self.end and self.topic is not Topic.REROUTED
        return self.latest if behind else math.inf

    def add(self, records: list[ConsumerRecord]) -> None:
        read = _rerouted if self.topic is Topic.REROUTED else self._direct
        for record in records:
            entry = read(record)
            self.waiting.append((entry.at, self, record.offset, entry))
        self.latest = max(self.latest, records[-1].timestamp)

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
        self._sources: dict[TopicPartition, _Source] = {}
        self.lost = 0
        """Records that their topic's retention deleted before they were read."""

    async def open(
        self,
        partitions: Mapping[Topic, TopicPartition],
        positions: Mapping[Topic, int],
        high_watermarks: Mapping[TopicPartition, int],
    ) -> None:
        self._consumer.assign(list(partitions.values()))
        starts = await self._consumer.beginning_offsets(list(partitions.values()))
        ends = await self._consumer.end_offsets(list(partitions.values()))
        for topic, partition in partitions.items():
            position = positions.get(topic, starts[partition])
            if position > high_watermarks[partition]:
                raise PositionPastEnd(
                    f"{partition.topic} partition {partition.partition} ends at offset "
                    f"{high_watermarks[partition]}, but the table has read until {position}. "
                    "It was recreated or lost data: restore all the topics from one backup."
                )
            if (lost := starts[partition] - position) > 0:
                log.error("records_lost", topic=topic, partition=partition.partition, count=lost)
                self.lost += lost
                position += lost
            self._consumer.seek(partition, position)
            self._sources[partition] = _Source(topic, partition, position, ends[partition])

    async def take(self, wait_millis: int) -> list[Input]:
        """The next inputs in order. Waits only if there are none."""
        await self._fetch(0 if self._any_ready() else wait_millis)
        until = self._complete_until()
        in_order = heapq.merge(
            *(takewhile(lambda e: e[0] <= until, s.waiting) for s in self._sources.values()),
            key=itemgetter(0),
        )
        taken = list(islice(in_order, BATCH_INPUTS))
        for entry in taken:
            entry[1].waiting.popleft()
        return [entry[3] for entry in taken]

    @property
    def positions(self) -> dict[Topic, int]:
        """For each topic, the offset of the first record not yet taken."""
        return {source.topic: source.position for source in self._sources.values()}

    @property
    def lag(self) -> int:
        return sum(max(0, source.end - source.position) for source in self._sources.values())

    def _complete_until(self) -> float:
        return min(source.complete_until for source in self._sources.values())

    def _any_ready(self) -> bool:
        until = self._complete_until()
        return any(s.waiting and s.waiting[0][0] <= until for s in self._sources.values())

    async def _fetch(self, wait_millis: int) -> None:
        hungry = [key for key, s in self._sources.items() if len(s.waiting) < BATCH_INPUTS]
        if hungry:
            fetched = await self._consumer.getmany(*hungry, timeout_ms=wait_millis)
            for partition, records in fetched.items():
                self._sources[partition].add(records)
        for partition, source in self._sources.items():
            source.fetched_until = await self._consumer.position(partition)
            source.end = self._consumer.last_stable_offset(partition) or source.end
