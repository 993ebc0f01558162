"""Carries batches from one Kafka consumer to a processor, and knows how far it has got."""

import asyncio
import time
from dataclasses import dataclass

import structlog
from aiokafka import AIOKafkaConsumer, TopicPartition

from schemas.settings.kafka import KafkaSettings
from streams.derived.processor import Batch, Bounds, Partition, Processor, Rewind
from streams.role import Role

log = structlog.get_logger()

_POLL_MILLIS = 250
_QUIET_SECONDS = 2
_FIRST_RETRY_SECONDS = 0.1
_LAST_RETRY_SECONDS = 5


@dataclass
class Cursor:
    """One partition, for as long as one assignment lasts."""

    partition: Partition
    fetched: int
    handled: int
    backlog_end: int
    highwater: int
    fetched_at: int | None = None
    reported_at: float = 0


class Feed:
    def __init__(self, kafka: KafkaSettings, role: Role, processor: Processor) -> None:
        self.kafka = kafka
        self.topics = {kafka.topic(topic): topic for topic in processor.topics}
        self.cursors: dict[TopicPartition, Cursor] | None = None
        """None between assignments."""
        self.calling = asyncio.Lock()
        self._role = role
        self._processor = processor

    async def assign(self, consumer: AIOKafkaConsumer) -> None:
        async with self.calling:
            owned = {
                tp: Partition(self.topics[tp.topic], tp.partition) for tp in consumer.assignment()
            }
            starts, ends, *committed = await asyncio.gather(
                consumer.beginning_offsets(list(owned)),
                consumer.end_offsets(list(owned)),
                *map(consumer.committed, owned),
            )
            bounds = {
                partition: Bounds(starts[tp], ends[tp], offset)
                for (tp, partition), offset in zip(owned.items(), committed, strict=True)
            }
            chosen = await self._processor.assigned(bounds)
            self.cursors = {}
            for tp, partition in owned.items():
                position = _position(partition, bounds[partition], chosen.get(partition))
                consumer.seek(tp, position)
                self.cursors[tp] = Cursor(partition, position, position, ends[tp], ends[tp])
            self._report()

    async def revoke(self) -> None:
        """Waits for the call in hand, so that the processor hears nothing after `revoked`."""
        async with self.calling:
            if self.cursors is not None:
                self.cursors = None
                await self._processor.revoked()

    async def fetch(self, consumer: AIOKafkaConsumer) -> list[tuple[TopicPartition, Cursor, Batch]]:
        cursors = self.cursors
        if not cursors:
            await asyncio.sleep(_POLL_MILLIS / 1000)
            self._role.progressed()
            return []
        fetched = await consumer.getmany(timeout_ms=_POLL_MILLIS)
        if cursors is not self.cursors:
            return []
        batches = []
        now = time.monotonic()
        for tp, cursor in cursors.items():
            position = await consumer.position(tp)
            fetched_at = consumer.last_poll_timestamp(tp)
            end = consumer.last_stable_offset(tp)
            still_quiet = fetched_at != cursor.fetched_at and position == end
            due = still_quiet and now - cursor.reported_at > _QUIET_SECONDS
            if position != cursor.fetched or due:
                records = fetched.get(tp, ())
                batch = Batch(cursor.partition, records, cursor.fetched, position, position >= end)
                batches.append((tp, cursor, batch))
                cursor.fetched, cursor.fetched_at, cursor.reported_at = position, fetched_at, now
                cursor.highwater = consumer.highwater(tp)
        return batches

    async def deliver(self, cursor: Cursor, batch: Batch) -> None:
        """Faust never redelivers a record whose handler raised, so the retries are here."""
        pause = _FIRST_RETRY_SECONDS
        while True:
            async with self.calling:
                if not any(cursor is owned for owned in (self.cursors or {}).values()):
                    return
                if batch.start != cursor.handled:
                    raise Rewind
                try:
                    await self._processor.handle(batch)
                except Rewind:
                    raise
                except Exception:
                    topic, number = batch.partition
                    log.exception("batch_failed", topic=topic, partition=number, at=batch.start)
                else:
                    cursor.handled = batch.position
                    self._report()
                    self._role.progressed()
                    return
            self._role.beat()
            await asyncio.sleep(pause)
            pause = min(pause * 2, _LAST_RETRY_SECONDS)

    def _report(self) -> None:
        cursors = (self.cursors or {}).values()
        self._role.lag = sum(max(each.highwater - each.handled, 0) for each in cursors)
        self._role.ready |= all(each.handled >= each.backlog_end for each in cursors)
        self._role.owned = len({each.partition.number for each in cursors})


def _position(partition: Partition, bounds: Bounds, chosen: int | None) -> int:
    wanted = bounds.committed if chosen is None else chosen
    if wanted and not bounds.start <= wanted <= bounds.end:
        log.error("position_lost", topic=partition.topic, partition=partition.number, at=wanted)
        return bounds.start
    return max(wanted or 0, bounds.start)
