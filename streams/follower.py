"""Reads one partition of a table topic: first all that it holds, then what is added."""

from collections.abc import AsyncIterator

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition

from streams.group import Duty

_FETCH_MILLIS = 500
_CATCH_UP_MILLIS = 20


async def replay(
    consumer: AIOKafkaConsumer, partition: TopicPartition, end: int, duty: Duty
) -> AsyncIterator[list[ConsumerRecord]]:
    """The records until at least `end`: from the start, or from where the last call stopped."""
    if partition not in consumer.assignment():
        consumer.assign([partition])
        starts = await consumer.beginning_offsets([partition])
        consumer.seek(partition, starts[partition])
    # Commit markers take offsets, so there may be no record at the end to wait for.
    while (position := await consumer.position(partition)) < end:
        duty.lag = end - position
        yield await _poll(consumer, partition, duty, _CATCH_UP_MILLIS)
    duty.lag = 0


async def tail(
    consumer: AIOKafkaConsumer, partition: TopicPartition, duty: Duty
) -> AsyncIterator[list[ConsumerRecord]]:
    """After `replay`, the records that follow, for ever."""
    while True:
        yield await _poll(consumer, partition, duty, _FETCH_MILLIS)
        duty.positions[partition] = position = await consumer.position(partition)
        duty.lag = max(0, (consumer.last_stable_offset(partition) or 0) - position)


def note_fetch(consumer: AIOKafkaConsumer, partition: TopicPartition, duty: Duty) -> None:
    """An empty poll is progress only if the broker answered it."""
    duty.beat()
    if answered_at := consumer.last_poll_timestamp(partition):
        duty.last_progress = answered_at / 1000


async def _poll(
    consumer: AIOKafkaConsumer, partition: TopicPartition, duty: Duty, millis: int
) -> list[ConsumerRecord]:
    fetched = await consumer.getmany(timeout_ms=millis)
    note_fetch(consumer, partition, duty)
    records: list[ConsumerRecord] = fetched.get(partition, [])
    return records
