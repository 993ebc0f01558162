"""One intake: waits for its topic, and writes an upload or a rejection for each event in it.

A record's offset is committed only after Kafka has taken those. What a crash repeats has the same
job ids, and so changes nothing.
"""

import asyncio
import contextlib
from functools import partial

import structlog
from aiokafka import AIOKafkaConsumer, TopicPartition, errors
from faust.types import Message

from processors.intake.metrics import Hindrance, IntakeMetrics, Result
from processors.intake.reader import Reader
from processors.intake.registry import RegistryDown, RegistryRefused
from schemas.emissions import Reason, Rejection
from schemas.settings.root import Settings
from schemas.topics import Topic
from streams.agents.app import Hooks, NotYet, run_agents
from streams.kafka.clients import METADATA_MILLIS, new_consumer, started
from streams.kafka.headers import traceparent_in
from streams.kafka.publisher import Publisher
from streams.kafka.shapes import Shape, is_recreated, shapes_of
from streams.role import Role
from streams.waiting import until_set

log = structlog.get_logger()

_MOST_FAULTS = 5
_POLL_RECORDS = 8
"""Each may decompress to 4 MiB, and the topic may have any number of partitions."""
_REFUSALS = (errors.TopicAuthorizationFailedError, errors.GroupAuthorizationFailedError)


class Intake:
    """Each has a consumer group of its own, so one that must wait holds up no other."""

    def __init__(
        self,
        name: str,
        settings: Settings,
        role: Role,
        publisher: Publisher,
        metrics: IntakeMetrics,
    ) -> None:
        self.health = Role(f"{role.name}.{name}", role.partitions)
        """Its name is that of the group."""
        self._name = name
        self._own = settings.intakes[name]
        self._kafka = settings.kafka
        self._publisher = publisher
        self._reader = Reader(name, settings)
        self._stopping = role.stopping
        self._skips_backlog = self._own.start == "latest"
        self._hindrance: Hindrance | None = None
        self._counts = {each: metrics.records.labels(name, each) for each in Result}
        for each in Hindrance:
            metrics.waiting.labels(name, each).set_function(partial(self._waits_for, each))

    @property
    def ready(self) -> bool:
        """A topic that does not exist has no record that is out of reach."""
        return self.health.ready and self._hindrance in (None, Hindrance.TOPIC_MISSING)

    async def run(self) -> None:
        structlog.contextvars.bind_contextvars(intake=self._name)
        async with contextlib.aclosing(self._reader):
            while not self._stopping.is_set():
                try:
                    await self._serve()
                except _REFUSALS:
                    self._wait_for(Hindrance.TOPIC_REFUSED)
                except (errors.KafkaError, OSError) as error:
                    log.warning("waiting_for_kafka", cause=type(error).__name__)
                self.health.report_outage()
                await self._pause()

    async def _serve(self) -> None:
        group = self._kafka.group(self.health.name)
        async with started(new_consumer(self._kafka, group_id=group), self._kafka) as consumer:
            while not self._stopping.is_set():
                if shape := await self._shape(consumer):
                    await self._read_while_it_lasts(consumer, shape)
                else:
                    # Whatever is written to it from now on is news.
                    self._skips_backlog = False
                    self._wait_for(Hindrance.TOPIC_MISSING)
                    self.health.report([], rebalancing=False)
                    await self._pause()

    async def _shape(self, consumer: AIOKafkaConsumer) -> Shape | None:
        return (await shapes_of(consumer, [self._own.topic])).get(self._own.topic)

    async def _read_while_it_lasts(self, consumer: AIOKafkaConsumer, shape: Shape) -> None:
        """A position means nothing in a new topic of the same name."""
        self.health.ready = False
        async with asyncio.timeout(self._kafka.request_timeout_seconds):
            await self._prepare(consumer, shape)
        self._wait_for(None)
        self.health.stopping.clear()
        hooks = Hooks(self._counts[Result.LOST].inc, partial(self._wait_for, None))
        handlers = {self._own.topic: self._handle}
        reading = asyncio.create_task(
            run_agents(self._kafka, self.health, handlers, hooks=hooks, poll_records=_POLL_RECORDS)
        )
        try:
            while not (await self._pause() or reading.done()):
                if await self._is_gone(consumer, shape):
                    log.warning("topic_deleted")
                    return
        finally:
            self.health.stopping.set()
            await reading

    async def _is_gone(self, consumer: AIOKafkaConsumer, shape: Shape) -> bool:
        try:
            now = await self._shape(consumer)
        except _REFUSALS:
            raise
        except (errors.KafkaError, OSError):
            return False  # One broker is down, and the others may serve.
        return now is None or is_recreated(shape.id, now.id)

    async def _prepare(self, consumer: AIOKafkaConsumer, shape: Shape) -> None:
        """`latest` goes by offsets, since producers' clocks may say anything.

        It holds for a whole topic or not at all, so a partition added later is read from its start.
        """
        partitions = [TopicPartition(self._own.topic, n) for n in range(shape.partitions)]
        offsets = await asyncio.gather(*map(consumer.committed, partitions))
        if self._skips_backlog and all(offset is None for offset in offsets):
            consumer.assign(partitions)
            consumer.pause(*partitions)
            await consumer.commit(await consumer.end_offsets(partitions))
            consumer.unsubscribe()
        self._skips_backlog = False

    async def _handle(self, record: Message) -> None:
        pairs = dict(record.headers or ()).items()
        headers = {name.lower(): value for name, value in pairs if value is not None}
        try:
            reading = await self._reader.read(record.value, headers)
        except RegistryDown as error:
            refused = isinstance(error, RegistryRefused)
            reason = Hindrance.REGISTRY_REFUSED if refused else Hindrance.REGISTRY_DOWN
            self._wait_for(reason, cause=str(error))
            raise NotYet from None
        self._wait_for(None)
        traceparent = traceparent_in((name.removeprefix("ce_"), headers[name]) for name in headers)
        publish = partial(self._publisher.publish, traceparent=traceparent)
        for upload in reading.uploads:
            await publish(Topic.UPLOADS, upload.job_id, upload)
        if reading.faults:
            await publish(Topic.REJECTIONS, self._name, self._rejection(record, reading.faults))
        taken = Result.SUBMITTED if reading.uploads else Result.IGNORED
        self._counts[Result.REJECTED if reading.faults else taken].inc()

    def _rejection(self, record: Message, faults: list[str]) -> Rejection:
        detail = "; ".join(faults[:_MOST_FAULTS])
        log.warning("record_rejected", partition=record.partition, at=record.offset, detail=detail)
        return Rejection(
            reason=Reason.MALFORMED,
            job_id=None,
            topic=record.topic,
            partition=record.partition,
            offset=record.offset,
            detail=f"intakes.{self._name}: {detail}",
        )

    def _wait_for(self, hindrance: Hindrance | None, **facts: str) -> None:
        if hindrance and hindrance is not self._hindrance:
            log.warning("intake_waiting", reason=hindrance, **facts)
        self._hindrance = hindrance

    def _waits_for(self, hindrance: Hindrance) -> bool:
        return self._hindrance is hindrance

    async def _pause(self) -> bool:
        """Whether the role is stopping."""
        await until_set(self._stopping, METADATA_MILLIS / 1000)
        return self._stopping.is_set()
