"""Shares partitions among processes, and keeps one task running for each that is ours."""

import asyncio
import contextlib
import time
from collections.abc import Iterable, Sequence
from typing import Any

import structlog
from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, TopicPartition
from aiokafka.errors import KafkaError

from schemas.settings.kafka import KafkaSettings
from schemas.topics import Topic
from streams.kafka.clients import METADATA_MILLIS, new_consumer, started
from streams.kafka.shapes import new_member
from streams.reading.assignor import Duties, Held, OwnerAssignor
from streams.reading.standbys import Standbys
from streams.reading.tasks import PartitionTasks, Serve
from streams.role import Assignment, OutOfReach, Role
from streams.topics.admin import has_members
from streams.waiting import until_set

log = structlog.get_logger()

KAFKA_TROUBLE = (KafkaError, OSError)
"""What passes when the cluster is well again. A timeout is an OSError."""

_TURN_SECONDS = 0.05
_PUBLISH_SECONDS = 0.1
_RETRY_SECONDS = 1
_JOIN_SECONDS = 60
"""Without an assignment for this long, we start over with a new client."""


async def with_strays(
    consumer: AIOKafkaConsumer, added: list[TopicPartition]
) -> list[TopicPartition]:
    """An operator who has dealt with stray records moves the group's offset past them."""
    if not added:
        return []
    starts = await consumer.beginning_offsets(added)
    return [
        each
        for each, end in (await consumer.end_offsets(added)).items()
        if end > starts[each] and end > (await consumer.committed(each) or 0)
    ]


class Group(ConsumerRebalanceListener):  # type: ignore[misc]
    """A consumer group that only assigns: each task reads its partition with its own client.

    A task runs on through a rebalance and is cancelled only if its partition moves, so tasks
    must be safe against a second owner. One that meets Kafka trouble is started again only
    after we have rejoined, since a stale owner that reopens its producer fences the right one.

    A task that is ready goes on for up to `handover_seconds` after its partition has moved, or
    the role was told to stop. That suits one that its successor fences when it is ready too.
    Such a task is also started in one other process, as a standby that waits to be promoted.
    With `eager`, every task stops before a rebalance, so a successor finds what it saved last.

    Unless the tasks read added partitions too, a record in one of those is reported as stray.
    """

    def __init__(
        self,
        kafka: KafkaSettings,
        name: str,
        topics: Sequence[Topic],
        role: Role,
        handover_seconds: float = 0,
        eager: bool = False,
        reads_added: bool = False,
    ) -> None:
        self._reads_added = reads_added
        self._eager = eager
        self._handover_seconds = handover_seconds
        self._kafka = kafka
        self._name = kafka.group(name)
        self._topics = {kafka.topic(topic): topic for topic in topics}
        self._role = role
        self._consumer: AIOKafkaConsumer | None = None
        self._assigned: set[int] | None = None
        self._assigned_at = 0.0
        self._owners = PartitionTasks()
        self._assignor = OwnerAssignor(role.partitions, self._held)
        self._standbys = Standbys()
        self._changed = asyncio.Event()
        self._moved = asyncio.Event()
        self.assignments = self._owners.assignments

    @property
    def standing_by(self) -> list[Assignment]:
        return list(self._standbys.assignments.values())

    async def run(self, serve: Serve) -> None:
        """Serve until the role stops. An error that is not Kafka's ends the whole role."""
        try:
            while not self._role.stopping.is_set():
                try:
                    await self._run_as_member(serve)
                except KAFKA_TROUBLE as error:
                    await self._owners.stop(self._owners.tasks)
                    log.warning("group_unreachable", error=type(error).__name__)
                    self._role.report_outage()
                    await asyncio.sleep(_RETRY_SECONDS)
            if self._owners.tasks:
                with contextlib.suppress(*KAFKA_TROUBLE):
                    await self._serve_until_replaced()
        finally:
            await self._owners.stop(self._owners.tasks)

    async def finished_until(self, partition: TopicPartition) -> int:
        """How far this partition's owner has got, be it this process or another."""
        if assignment := self.assignments.get(partition.partition % self._role.partitions):
            return assignment.passed_on.get(partition, 0)
        return (self._consumer and await self._consumer.committed(partition)) or 0

    async def on_partitions_revoked(self, revoked: Iterable[TopicPartition]) -> None:
        if self._assigned is not None:
            log.info("rebalance_began")
        self._assigned = None
        self._changed.set()
        while self._eager and self.assignments:  # noqa: ASYNC110
            await asyncio.sleep(_TURN_SECONDS)

    def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        if self._consumer is None:
            return  # We are leaving.
        self._consumer.pause(*assigned)
        self._assigned = {each.partition for each in assigned} & {*range(self._role.partitions)}
        for assignment in self.assignments.values():
            assignment.rebalances += 1
            assignment.on_doubt()
        self._changed.set()
        self._moved.set()
        log.info("partitions_assigned", partitions=sorted(self._assigned))

    async def _run_as_member(self, serve: Serve) -> None:
        unsubscribed = new_member(
            self._kafka,
            self._name,
            auto_offset_reset="latest",
            partition_assignment_strategy=(self._assignor,),
        )
        async with started(unsubscribed, self._kafka) as consumer:
            self._consumer, self._assigned_at = consumer, time.monotonic()
            self._join()
            member = asyncio.create_task(self._publish_positions(consumer))
            stopping = asyncio.create_task(self._role.stopping.wait())
            self._wake_at_end(member, stopping)
            try:
                while not self._role.stopping.is_set():
                    self._changed.clear()
                    await self._follow_assignment(serve)
                    self._report()
                    await until_set(self._changed, self._seconds_to_turn())
                    if member.done():
                        member.result()
            finally:
                member.cancel()
                stopping.cancel()
                # What does not hand over stops before we leave, so that nothing is half done.
                await self._release(keeping=set())
                self._consumer = self._assigned = None
                await self._standbys.keep(set(), serve)

    def _wake_at_end(self, *tasks: asyncio.Future[Any]) -> None:
        for task in tasks:
            task.add_done_callback(lambda _: self._changed.set())

    def _seconds_to_turn(self) -> float:
        is_handing_over = any(each.lost_at for each in self.assignments.values())
        return self._role.seconds_to_report(rebalancing=self._assigned is None or is_handing_over)

    async def _serve_until_replaced(self) -> None:
        """We have left the group. If nobody else is in it, there is nobody to wait for."""
        if not await has_members(self._kafka, self._name):
            return
        # It does not join. It only reads how far the other partitions have got.
        outsider = new_consumer(self._kafka, group_id=self._name)
        async with started(outsider, self._kafka) as self._consumer:
            while self._owners.tasks and await has_members(self._kafka, self._name):
                await asyncio.wait(self._owners.tasks.values(), timeout=_RETRY_SECONDS / 2)
                await self._release(keeping=set())
                self._report()

    def _join(self) -> None:
        assert self._consumer is not None
        self._assigned, self._assignor.duties = None, Duties()
        self._consumer.subscribe(list(self._topics), listener=self)

    async def _follow_assignment(self, serve: Serve) -> None:
        if self._assigned is not None:
            self._assigned_at = time.monotonic()
        elif time.monotonic() - self._assigned_at > _JOIN_SECONDS:
            raise TimeoutError
        await self._release(
            keeping=set() if self._eager and self._assigned is None else self._assigned
        )
        tasks = self._owners.tasks
        ours = (number for number, each in self.assignments.items() if each.lost_at is None)
        if failed := {number: tasks[number] for number in ours if tasks[number].done()}:
            for number, task in failed.items():
                try:
                    task.result()
                except KAFKA_TROUBLE as error:
                    log.warning("partition_dropped", partition=number, error=type(error).__name__)
            await self._owners.stop(failed)
            self._role.report_outage()
            await asyncio.sleep(_RETRY_SECONDS / 4)
            self._join()
        await self._standbys.drop_failed()
        for number in (self._assigned or set()) - tasks.keys():
            self._standbys.promote(number, serve, self._owners)
            self.assignments[number].on_moved = self._moved.set
            self._wake_at_end(tasks[number])
        if self._assigned is not None and self._handover_seconds:
            await self._do_duties(self._assignor.duties, serve)

    async def _do_duties(self, duties: Duties, serve: Serve) -> None:
        if duties.stands_in and all(each.ready for each in self.assignments.values()):
            self._join()
        await self._standbys.keep(duties.stands_by - self._owners.tasks.keys(), serve)

    def _held(self) -> Held:
        every = [*self.assignments.values(), *self.standing_by]
        return Held(
            serving=frozenset(each.partition for each in every if each.ready),
            warm=frozenset(each.partition for each in every if each.warm),
        )

    async def _release(self, keeping: set[int] | None) -> None:
        """Stop the tasks that have handed over. In a rebalance, what we keep is not yet known."""
        now, over = time.monotonic(), set()
        for number, assignment in self.assignments.items():
            if keeping is not None:
                assignment.lost_at = None if number in keeping else assignment.lost_at or now
            if assignment.lost_at == now:
                assignment.on_doubt()
            if assignment.lost_at is None:
                continue
            if not (self._handover_seconds and assignment.ready):
                over.add(number)
            elif self._owners.tasks[number].done():
                log.info("partition_handed_over", partition=number)
                over.add(number)
            elif now - assignment.lost_at > self._handover_seconds:
                log.warning("handover_timed_out", partition=number)
                over.add(number)
        await self._owners.stop(over)

    async def _publish_positions(self, consumer: AIOKafkaConsumer) -> None:
        published: dict[TopicPartition, int] = {}
        looked_at = 0.0
        while True:
            # Everything is paused. Polling keeps us a member, and raises the group's errors.
            await consumer.getmany()
            self._moved.clear()
            ours = consumer.assignment()
            positions = {
                partition: offset
                for assignment in self.assignments.values()
                for partition, offset in assignment.positions.items()
                if partition in ours
            }
            # A commit that waits behind a rebalance is refused as stale, which starts another.
            if positions and positions != published and self._assigned is not None:
                with contextlib.suppress(KafkaError):
                    await consumer.commit(positions)
                    published = positions
                await asyncio.sleep(_PUBLISH_SECONDS)
            else:
                await until_set(self._moved, METADATA_MILLIS / 1000)
            if not self._reads_added and time.monotonic() - looked_at > METADATA_MILLIS / 1000:
                with contextlib.suppress(KafkaError):
                    await self._report_strays(consumer, ours)
                looked_at = time.monotonic()

    async def _report_strays(
        self, consumer: AIOKafkaConsumer, ours: Iterable[TopicPartition]
    ) -> None:
        added = [each for each in ours if each.partition >= self._role.partitions]
        topics = {self._topics[each.topic] for each in await with_strays(consumer, added)}
        self._role.report_out_of_reach(OutOfReach.STRAY_RECORDS, topics)

    def _report(self) -> None:
        self._role.report(self.assignments.values(), rebalancing=self._assigned is None)
