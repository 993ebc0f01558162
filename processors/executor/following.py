"""Feeds an executor the rows that have work for it, so that it keeps no state of its own."""

import asyncio
import contextlib
import time
from collections.abc import Collection, Iterable
from typing import NoReturn, Protocol

import structlog
from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition

from processors.executor.base import Executor
from schemas.settings.kafka import KafkaSettings
from schemas.stored.job import Job
from schemas.stored.policy import PolicySnapshot
from schemas.stored.rows import POLICY_KEY, load_policy, load_row, work_in
from schemas.topics import Topic
from streams.kafka.clients import new_consumer, started
from streams.kafka.fetch_patches import LONGEST_WAIT_MILLIS
from streams.kafka.publisher import KafkaUnavailable
from streams.reading.follower import Partition, following
from streams.reading.group import KAFKA_TROUBLE, Group
from streams.role import Assignment, Role

log = structlog.get_logger()

_RETRY_SECONDS = 1
_CATCH_UP_POLL_SECONDS = 0.01


class JobFollower(Protocol):
    def follow(self, job: Job) -> None: ...

    def forget(self, job_id: str) -> None: ...


async def follow_jobs(
    kafka: KafkaSettings, role: Role, work: Collection[str], executor: Executor
) -> None:
    """Until the role stops, follow the rows whose `work_for` is in `work`.

    Processes of one role share the partitions. This also keeps the role's health up to date.
    For a moment two of them can follow one row, so claim a job before starting it.
    """

    async def serve(assignment: Assignment) -> None:
        partition = Partition(Topic.STATE, assignment.partition)
        rows = _RowReader(work, executor)
        async with following(kafka, [partition], assignment) as follower:
            try:
                async for batch in follower.replay():
                    rows.read(batch.records)
                rows.deliver()
                assignment.ready = True
                async for batch in follower.tail():
                    rows.read(batch.records)
                    rows.deliver()
            finally:
                await executor.hand_over(rows.followed)

    try:
        await Group(kafka, role.name, [Topic.STATE], role).run(serve)
    finally:
        await executor.drain()


class AllJobs:
    """The same, but every process follows every partition, and goes on while its role stops."""

    def __init__(
        self, kafka: KafkaSettings, partitions: int, longest_wait_millis: int = LONGEST_WAIT_MILLIS
    ) -> None:
        self._longest_wait_millis = longest_wait_millis
        self.assignment = Assignment(0)
        self._kafka = kafka
        self._partitions = [Partition(Topic.STATE, number) for number in range(partitions)]
        self._by_topic_id: dict[str | None, dict[Partition, int]] = {}
        self._positions: dict[Partition, int] = {}
        self._ends: dict[Partition, int] = {}
        self._ends_asked_at = 0.0
        self._asking = asyncio.Lock()
        self._asker: AIOKafkaConsumer | None = None
        self._closing = contextlib.AsyncExitStack()

    async def follow(self, work: Collection[str], executor: JobFollower) -> NoReturn:
        rows = _RowReader(work, executor)
        try:
            while True:
                try:
                    await self._read(rows)
                except KAFKA_TROUBLE as error:
                    log.warning("rows_unreachable", error=type(error).__name__)
                    self.assignment.ready = False
                    self.assignment.beat()
                    await asyncio.sleep(_RETRY_SECONDS)
        finally:
            await self._closing.aclose()

    async def keep_reporting(self, role: Role) -> NoReturn:
        while True:
            role.report([self.assignment], rebalancing=False)
            if time.time() - self.assignment.last_progress > self._kafka.request_timeout_seconds:
                role.report_outage()
            await asyncio.sleep(role.seconds_to_report())

    async def catch_up(self) -> None:
        """Until every row that was committed before this call has been delivered."""
        try:
            async with asyncio.timeout(self._kafka.request_timeout_seconds):
                ends = await self._ends_since(time.monotonic())
                while not self._has_reached(ends):  # noqa: ASYNC110
                    await asyncio.sleep(_CATCH_UP_POLL_SECONDS)
        except KAFKA_TROUBLE as error:
            raise KafkaUnavailable(type(error).__name__) from error

    def _has_reached(self, ends: dict[Partition, int]) -> bool:
        return self.assignment.ready and all(self._positions[each] >= ends[each] for each in ends)

    async def _ends_since(self, moment: float) -> dict[Partition, int]:
        """All who come during one request share the next."""
        async with self._asking:
            if self._ends_asked_at < moment:
                asked_at, asker, self._asker = time.monotonic(), self._asker, None
                if not asker:
                    # A client of its own, since the follower's comes and goes.
                    await self._closing.aclose()
                    starting = started(new_consumer(self._kafka), self._kafka)
                    asker = await self._closing.enter_async_context(starting)
                topic = self._kafka.topic(Topic.STATE)
                named = {each: TopicPartition(topic, each.number) for each in self._partitions}
                ends = await asker.end_offsets(list(named.values()))
                self._ends = {each: ends[named[each]] for each in named}
                self._ends_asked_at, self._asker = asked_at, asker
            return self._ends

    async def _read(self, rows: "_RowReader") -> None:
        async with following(
            self._kafka,
            self._partitions,
            self.assignment,
            longest_wait_millis=self._longest_wait_millis,
        ) as follower:
            topic_id = follower.bounds[self._partitions[0]].topic_id
            if topic_id not in self._by_topic_id:
                rows.start_over()
            starts = {each: bounds.start for each, bounds in follower.bounds.items()}
            self._positions = positions = self._by_topic_id.setdefault(topic_id, starts)
            for partition, position in positions.items():
                follower.seek(partition, position)
            async for batch in follower.replay():
                rows.read(batch.records)
                positions[batch.partition] = batch.position
            rows.deliver()
            self.assignment.ready = True
            async for batch in follower.tail():
                rows.read(batch.records)
                positions[batch.partition] = batch.position
                rows.deliver()


class _RowReader:
    def __init__(self, work: Collection[str], executor: JobFollower) -> None:
        self._work = work
        self._executor = executor
        self._policies: dict[str, PolicySnapshot] = {}
        self._pending: dict[str, bytes | None] = {}
        self.followed: set[str] = set()

    def start_over(self) -> None:
        """A job whose row is not read again is forgotten at the next delivery."""
        self._pending = dict.fromkeys(self.followed)

    def read(self, records: Iterable[ConsumerRecord]) -> None:
        for record in records:
            key = record.key.decode()
            if key.startswith(POLICY_KEY):
                policy = load_policy(record.value)
                self._policies[policy.id] = policy
            elif work_in(record.headers) in self._work:
                self._pending[key] = record.value
            elif key in self.followed:
                self._pending[key] = None
            else:
                self._pending.pop(key, None)

    def deliver(self) -> None:
        pending, self._pending = self._pending, {}
        for job_id, value in pending.items():
            if value is None:
                self.followed.remove(job_id)
                self._executor.forget(job_id)
            elif isinstance(job := load_row(value, self._policies), Job):
                self.followed.add(job_id)
                self._executor.follow(job)
