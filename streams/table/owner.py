"""The owner of one partition: stand by or restore, fence, then read, decide and commit."""

import asyncio
import contextlib
import time
from dataclasses import dataclass, field
from functools import partial
from typing import NoReturn

import structlog
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from prometheus_client import Counter

from schemas.base import Millis
from schemas.settings.kafka import KafkaSettings
from schemas.topics import Topic
from streams.kafka.clients import new_consumer, started
from streams.kafka.fetch_patches import wake
from streams.kafka.shapes import Shape, TopicChanged, watching
from streams.reading.follower import Partition, following
from streams.role import Assignment, Role
from streams.table.checkpoint import CHECKPOINT_KEY, Checkpoint
from streams.table.inputs import Inputs
from streams.table.log_clock import Barrier, LogClock
from streams.table.logic import Input, Layout, Table, Transaction
from streams.table.restore import Restore
from streams.table.sizing import TransactionSizer
from streams.table.watermarks import HighWatermarks
from streams.table.writer import commit, commit_limit_seconds, new_writer

log = structlog.get_logger()

_IDLE_MILLIS = 2600
_AWAITING_CHECKPOINT_MILLIS = 250
_AWAITING_BARRIER_MILLIS = 4
_RESTORE_FETCH_MILLIS = 20
_CHECKPOINT_SECONDS = 0.2
_INPUTS_PER_SLICE = 250
_LINGER_MILLIS = 500
"""How long a transaction stays open while its table says that it can wait."""


@dataclass(frozen=True)
class TableContext:
    """What the owners in one process share."""

    kafka: KafkaSettings
    layout: Layout
    role: Role
    log_clock: LogClock
    watermarks: HighWatermarks
    records_lost: Counter
    recreated: Counter
    deciding: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Partitions take turns, so that one's commit is under way while the next decides."""


class Owner:
    def __init__(self, context: TableContext, assignment: Assignment, table: Table) -> None:
        self._context = context
        self._assignment = assignment
        self._table = table
        self._stored = [Partition(context.layout.state, assignment.partition)]
        self._restore = Restore(table)
        self._shapes: dict[str, Shape] = {}
        self._topics: dict[TopicPartition, Topic] = {}
        """The input partitions that we read."""
        self._checkpoint = Checkpoint()
        self._stored_positions: dict[TopicPartition, int] = {}
        self._committed_at = 0.0
        self._rebalances_outlived = 0
        self._sizer = TransactionSizer(context.role.partitions, commit_limit_seconds(context.kafka))
        self._barrier: asyncio.Future[Barrier] | None = None
        self._complete_until: Millis = 0
        self._lingering: Transaction | None = None
        self._linger_until: Millis = 0

    async def run(self) -> NoReturn:
        kafka, expecting_misplaced = (
            self._context.kafka,
            self._context.log_clock.expecting_misplaced,
        )
        if not self._assignment.promoted.is_set():
            async with following(kafka, self._stored, self._assignment) as follower:
                await self._restore.stand_by(
                    follower, self._assignment, self._context.log_clock.now
                )
        async with contextlib.AsyncExitStack() as owning:
            # While nobody owned the partition, a misplaced record may have gone unnoticed.
            expecting_misplaced.add(self._assignment.partition)
            owning.callback(expecting_misplaced.discard, self._assignment.partition)
            consumer = await owning.enter_async_context(started(new_consumer(kafka), kafka))
            topics = (self._context.layout.state, *self._context.layout.inputs)
            needed = dict.fromkeys(map(kafka.topic, topics), self._context.role.partitions)
            watch = await owning.enter_async_context(watching(consumer, needed, self._assignment))
            self._choose_inputs(watch.shapes)
            producer = await self._take_over(owning)
            inputs = await self._open(consumer)
            self._assignment.on_doubt = partial(wake, consumer)
            while True:
                watch.check_ids_and_partitions()
                await self._step(inputs, producer)
                self._assignment.polled(consumer, self._topics)

    def _choose_inputs(self, shapes: dict[str, Shape]) -> None:
        """Of an input that has gained partitions we read a share, and pass on what is not ours."""
        context = self._context
        for topic in context.layout.inputs:
            name = context.kafka.topic(topic)
            shape = self._shapes[name] = shapes[name]
            numbers = range(self._assignment.partition, shape.partitions, context.role.partitions)
            self._topics |= {TopicPartition(name, number): topic for number in numbers}

    async def _take_over(self, owning: contextlib.AsyncExitStack) -> AIOKafkaProducer:
        context, kafka, restore = self._context, self._context.kafka, self._restore
        state = self._ours(context.layout.state)
        restoring = following(kafka, self._stored, self._assignment, _RESTORE_FETCH_MILLIS)
        async with restoring as follower:
            await restore.catch_up(follower)
            # Until our producer has started, the previous owner can still commit.
            writer = new_writer(kafka, context.role.name, self._assignment.partition)
            await owning.enter_async_context(started(writer, kafka))
            await restore.until(follower, (await context.watermarks.of([state]))[state])
        self._checkpoint = restore.checkpoint
        return writer

    async def _open(self, consumer: AIOKafkaConsumer) -> Inputs:
        context = self._context
        inputs = Inputs(consumer)
        positions = await self._resume(consumer)
        inputs.open(self._topics, positions, await consumer.end_offsets(list(self._topics)))
        if context.layout.timers:
            await asyncio.wait_for(
                context.log_clock.is_set.wait(), context.kafka.request_timeout_seconds
            )
            self._barrier = context.log_clock.next_barrier()
        self._assignment.ready = True
        number, as_standby = self._assignment.partition, self._assignment.warm
        log.info("partition_restored", partition=number, as_standby=as_standby)
        return inputs

    async def _resume(self, consumer: AIOKafkaConsumer) -> dict[TopicPartition, int]:
        context, positions = self._context, {}
        starts = await consumer.beginning_offsets(list(self._topics))
        ends = await context.watermarks.of(list(self._topics))
        if await context.watermarks.shapes(self._shapes) != self._shapes:
            raise TopicChanged  # During the restore.
        for each, topic in self._topics.items():
            positions[each], lost, recreated = self._checkpoint.resume(
                Partition(topic, each.partition),
                is_added=each.partition != self._assignment.partition,
                topic_id=self._shapes[each.topic].id,
                start=starts[each],
                end=ends[each],
            )
            if lost:
                log.error("records_lost", topic=topic, partition=each.partition, count=lost)
            context.records_lost.inc(lost)
            context.recreated.inc(recreated)
        return positions

    async def _step(self, inputs: Inputs, producer: AIOKafkaProducer) -> None:
        taken = await inputs.take(self._sizer.inputs, self._millis_to_wait(inputs))
        positions = inputs.positions
        transaction = await self._decide(taken) if taken else self._transaction(0)
        self._pass_barrier(positions)
        self._table.fire(self._complete_until, transaction)
        if not self._lingers(transaction) and (
            transaction.records or self._checkpoint_is_due(positions)
        ):
            self._add_checkpoint(inputs, transaction)
            await self._commit(transaction, len(taken), producer)
        self._assignment.passed_on = positions
        if not self._lingering:
            self._assignment.finished_until(positions)
        self._assignment.lag = inputs.unread.total()

    def _lingers(self, transaction: Transaction) -> bool:
        if self._lingering is None:
            self._linger_until = transaction.now + _LINGER_MILLIS
        can_wait = transaction.records and not transaction.rerouted and self._table.can_wait()
        self._lingering = transaction if can_wait and transaction.now < self._linger_until else None
        return self._lingering is not None

    async def _commit(
        self, transaction: Transaction, inputs: int, producer: AIOKafkaProducer
    ) -> None:
        began, self._rebalances_outlived = time.monotonic(), self._assignment.rebalances
        await commit(producer, self._context.kafka, transaction)
        self._committed_at = time.monotonic()
        self._sizer.note_commit(inputs, self._committed_at - began)
        self._table.committed()

    async def _decide(self, taken: list[Input]) -> Transaction:
        async with self._context.deciding:
            transaction = self._transaction(taken[-1].at)
            for start in range(0, len(taken), _INPUTS_PER_SLICE):
                if start:
                    await asyncio.sleep(0)  # For heartbeats, scrapes and others' commits.
                self._table.apply(taken[start : start + _INPUTS_PER_SLICE], transaction)
            self._table.store(transaction)
        return transaction

    def _transaction(self, latest_input: Millis) -> Transaction:
        context = self._context
        now = max(context.log_clock.now(), latest_input)
        if self._lingering:
            self._lingering.now = max(now, self._lingering.now)
            return self._lingering
        return Transaction(
            context.layout.state, self._assignment.partition, context.role.partitions, now
        )

    def _checkpoint_is_due(self, positions: dict[TopicPartition, int]) -> bool:
        has_waited = time.monotonic() - self._committed_at > _CHECKPOINT_SECONDS
        return has_waited and self._wants_checkpoint(positions)

    def _wants_checkpoint(self, positions: dict[TopicPartition, int]) -> bool:
        """Inputs that changed nothing can be read again, so their positions are in no hurry.

        An owner that may have a successor commits anyway: that is how it learns of the fence.
        """
        assignment = self._assignment
        in_doubt = (
            assignment.lost_at is not None or assignment.rebalances > self._rebalances_outlived
        )
        return in_doubt or positions != self._stored_positions

    def _millis_to_wait(self, inputs: Inputs) -> int:
        now = self._context.log_clock.now()
        due = self._table.next_due(now)
        if due is not None and due <= self._complete_until:
            return 0
        if self._barrier is None and due is not None and due < now:
            self._barrier = self._context.log_clock.next_barrier()
        if self._barrier is not None:
            return _AWAITING_BARRIER_MILLIS
        if self._lingering:
            longest = max(1, self._linger_until - now)
        elif self._wants_checkpoint(inputs.positions):
            longest = _AWAITING_CHECKPOINT_MILLIS
        else:
            longest = _IDLE_MILLIS
        return longest if due is None else min(longest, due - now + 1)

    def _pass_barrier(self, positions: dict[TopicPartition, int]) -> None:
        if self._barrier is None or not self._barrier.done():
            return
        barrier = self._barrier.result()
        if barrier.shapes != self._shapes:
            raise TopicChanged
        if all(at >= barrier.ends[each] for each, at in positions.items()):
            self._barrier, self._complete_until = None, max(self._complete_until, barrier.at)
            if not self._checkpoint.saw_misplaced:
                self._context.log_clock.expecting_misplaced.discard(self._assignment.partition)

    def _add_checkpoint(self, inputs: Inputs, transaction: Transaction) -> None:
        self._stored_positions = inputs.positions
        positions: dict[Topic, int] = {}
        added: dict[Topic, dict[int, int]] = {}
        for each, at in self._stored_positions.items():
            if each.partition == self._assignment.partition:
                positions[self._topics[each]] = at
            else:
                added.setdefault(self._topics[each], {})[each.partition] = at
        ids = ((topic, self._shapes[each.topic].id) for each, topic in self._topics.items())
        received = positions.get(Topic.REROUTED, 0) > 0
        saw_misplaced = self._checkpoint.saw_misplaced or transaction.rerouted or received
        if saw_misplaced:
            self._context.log_clock.expecting_misplaced.add(self._assignment.partition)
        self._checkpoint = Checkpoint(
            positions=positions,
            added_positions=added,
            topic_ids={topic: topic_id for topic, topic_id in ids if topic_id},
            unread=inputs.unread,
            saw_misplaced=saw_misplaced,
        )
        transaction.put(CHECKPOINT_KEY, self._checkpoint.model_dump_json().encode())

    def _ours(self, topic: Topic) -> TopicPartition:
        return TopicPartition(self._context.kafka.topic(topic), self._assignment.partition)
