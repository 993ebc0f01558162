"""The owner of one partition: fence, restore, then read, decide and commit for ever."""

import asyncio
from dataclasses import dataclass
from typing import NoReturn

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from prometheus_client import Counter

from schemas.base import Contract, FormatVersion, Millis
from schemas.settings.kafka import KafkaSettings
from schemas.topics import Topic
from streams.clients import new_consumer, started
from streams.follower import note_fetch, replay
from streams.group import Duty
from streams.role import Role
from streams.table.horizon import Horizon, Mark
from streams.table.inputs import Inputs
from streams.table.logic import Batch, Layout, Table
from streams.table.watermarks import Watermarks
from streams.table.writer import commit, new_writer

CHECKPOINT_KEY = "/checkpoint"

_IDLE_MILLIS = 250
_AWAITING_MARK_MILLIS = 4


class Checkpoint(Contract):
    """Stored with the rows, which saves the two round trips of transactional group offsets."""

    v: FormatVersion = 1
    positions: dict[Topic, int] = {}  # noqa: RUF012
    saw_misplaced: bool = False


@dataclass(frozen=True)
class Shared:
    """What all of a process's partitions have in common."""

    kafka: KafkaSettings
    layout: Layout
    role: Role
    horizon: Horizon
    watermarks: Watermarks
    records_lost: Counter


class Owner:
    def __init__(self, shared: Shared, duty: Duty, table: Table) -> None:
        self._shared = shared
        self._duty = duty
        self._table = table
        self._partitions = {topic: self._ours(topic) for topic in shared.layout.inputs}
        self._checkpoint = Checkpoint()
        self._mark: asyncio.Future[Mark] | None = None
        self._complete_until: Millis = 0

    async def run(self) -> NoReturn:
        kafka, horizon = self._shared.kafka, self._shared.horizon
        writer = new_writer(kafka, self._shared.role.name, self._duty.partition)
        # The producer comes first: until it has started, the previous owner can still commit.
        async with (
            started(writer, kafka) as producer,
            started(new_consumer(kafka), kafka) as consumer,
        ):
            # While nobody owned the partition, a misplaced record may have gone unnoticed.
            horizon.wary.add(self._duty.partition)
            try:
                inputs = await self._restore(consumer)
                while True:
                    await self._turn(inputs, producer)
                    note_fetch(consumer, next(iter(self._partitions.values())), self._duty)
            finally:
                horizon.wary.discard(self._duty.partition)

    async def _restore(self, consumer: AIOKafkaConsumer) -> Inputs:
        shared, state = self._shared, self._ours(self._shared.layout.state)
        ends = await shared.watermarks.of([state, *self._partitions.values()])
        async for records in replay(consumer, state, ends[state], self._duty):
            checkpoint = None
            for record in records:
                if (key := record.key.decode()) == CHECKPOINT_KEY:
                    checkpoint = record.value
                else:
                    self._table.restore(key, record)
            if checkpoint:
                self._checkpoint = Checkpoint.model_validate_json(checkpoint)
        inputs = Inputs(consumer)
        await inputs.open(self._partitions, self._checkpoint.positions, ends)
        shared.records_lost.inc(inputs.lost)
        if shared.layout.timers:
            await asyncio.wait_for(
                shared.horizon.is_set.wait(), shared.kafka.request_timeout_seconds
            )
            self._mark = shared.horizon.next_mark()
        self._duty.ready = True
        return inputs

    async def _turn(self, inputs: Inputs, producer: AIOKafkaProducer) -> None:
        shared = self._shared
        taken = await inputs.take(self._millis_to_wait())
        positions = inputs.positions
        now = max(shared.horizon.now(), taken[-1].at if taken else 0)
        batch = Batch(shared.layout.state, self._duty.partition, shared.role.partitions, now)
        if taken:
            self._table.apply(taken, batch)
        self._pass_mark(positions)
        self._table.fire(self._complete_until, batch)
        if batch.records or positions != self._checkpoint.positions:
            self._add_checkpoint(positions, batch)
            await commit(producer, shared.kafka, batch)
            self._table.committed()
        self._duty.positions = {self._partitions[topic]: at for topic, at in positions.items()}
        self._duty.lag = inputs.lag

    def _millis_to_wait(self) -> int:
        now = self._shared.horizon.now()
        due = self._table.next_due(now)
        if due is not None and due <= self._complete_until:
            return 0
        if self._mark is None and due is not None and due < now:
            self._mark = self._shared.horizon.next_mark()
        if self._mark is not None:
            return _AWAITING_MARK_MILLIS
        return _IDLE_MILLIS if due is None else min(_IDLE_MILLIS, due - now + 1)

    def _pass_mark(self, positions: dict[Topic, int]) -> None:
        if self._mark is None or not self._mark.done():
            return
        mark = self._mark.result()
        if all(at >= mark.ends[self._partitions[topic]] for topic, at in positions.items()):
            self._mark, self._complete_until = None, max(self._complete_until, mark.at)
            if not self._checkpoint.saw_misplaced:
                self._shared.horizon.wary.discard(self._duty.partition)

    def _add_checkpoint(self, positions: dict[Topic, int], batch: Batch) -> None:
        received = positions.get(Topic.REROUTED, 0) > 0
        saw_misplaced = self._checkpoint.saw_misplaced or batch.rerouted or received
        if saw_misplaced:
            self._shared.horizon.wary.add(self._duty.partition)
        self._checkpoint = Checkpoint(positions=positions, saw_misplaced=saw_misplaced)
        batch.put(CHECKPOINT_KEY, self._checkpoint.model_dump_json().encode())

    def _ours(self, topic: Topic) -> TopicPartition:
        return TopicPartition(self._shared.kafka.topic(topic), self._duty.partition)
