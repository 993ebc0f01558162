"""Writes single records, and says so plainly when Kafka has not taken one."""

import asyncio
from types import TracebackType
from typing import Self

import structlog
from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError
from pydantic import BaseModel

from schemas.base import Contract, FormatVersion, Millis
from schemas.settings.kafka import KafkaSettings
from schemas.topics import Topic
from streams.kafka.clients import close, new_producer, partition_of
from streams.kafka.headers import trace_headers
from streams.kafka.stamps import Stamp, stamp_of

log = structlog.get_logger()


class KafkaUnavailable(Exception):
    """Kafka did not answer in time. A record that was being sent may or may not be stored."""


class _Tick(Contract):
    v: FormatVersion = 1


class Publisher:
    """Connects on first use, and again after a failure."""

    def __init__(self, kafka: KafkaSettings) -> None:
        self._kafka = kafka
        self._producer: AIOKafkaProducer | None = None
        self._connecting = asyncio.Lock()
        self._closing: set[asyncio.Task[None]] = set()

    async def publish(
        self,
        topic: Topic,
        key: str,
        record: BaseModel | None,
        *,
        traceparent: str | None = None,
        partition: int | None = None,
        timeout: float | None = None,
    ) -> Millis:
        """Wait until the record is stored, and return its time. None deletes a table's key."""
        return (await self._publish(topic, key, record, traceparent, partition, timeout)).at

    async def tick(self) -> Millis:
        """The present on the broker's clock. Never this machine's, which may be ahead."""
        stamp = await self._publish(Topic.TICKS, "tick", _Tick())
        if not stamp.is_brokers:
            log.error("no_broker_time", topic=Topic.TICKS, needs="LogAppendTime")
            raise KafkaUnavailable("NoBrokerTime")
        return stamp.at

    async def _publish(
        self,
        topic: Topic,
        key: str,
        record: BaseModel | None,
        traceparent: str | None = None,
        partition: int | None = None,
        timeout: float | None = None,
    ) -> Stamp:
        value = record and record.model_dump_json(exclude_none=True).encode()
        headers = trace_headers(traceparent)
        if partition is None and self._kafka.partitions:
            # Where the key's owner reads, even if the topic has gained partitions.
            partition = partition_of(key.encode(), self._kafka.partitions)
        producer = None
        try:
            async with asyncio.timeout(timeout or self._kafka.request_timeout_seconds):
                producer = await self._connected()
                stored = await producer.send_and_wait(
                    self._kafka.topic(topic), value, key.encode(), partition, headers=headers
                )
                return await stamp_of(producer, stored)
        # aiokafka asserts that the topic has the partition.
        except (KafkaError, OSError, AssertionError) as error:
            self._discard(producer)
            raise KafkaUnavailable(type(error).__name__) from error

    async def _connected(self) -> AIOKafkaProducer:
        async with self._connecting:
            if self._producer is None:
                self._producer = producer = new_producer(self._kafka)
                try:
                    await producer.start()
                except BaseException:
                    self._discard(producer)
                    raise
            return self._producer

    def _discard(self, producer: AIOKafkaProducer | None) -> None:
        if producer is not None and producer is self._producer:
            self._producer = None
            task = asyncio.create_task(close(producer))
            self._closing.add(task)
            task.add_done_callback(self._closing.discard)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._discard(self._producer)
        await asyncio.gather(*self._closing)
