"""The one place that commits."""

import asyncio
from collections.abc import Iterable, Iterator
from typing import Any

from aiokafka import AIOKafkaProducer
from aiokafka.errors import IllegalOperation, ProducerFenced
from aiokafka.producer.message_accumulator import BatchBuilder

from schemas.base import to_millis
from schemas.settings.kafka import KafkaSettings
from streams.kafka.clients import new_producer
from streams.kafka.patches import failure_of
from streams.table.logic import Outgoing, Transaction

_FINISH_SECONDS = 1
_TRANSACTION_SECONDS = 30


def new_writer(kafka: KafkaSettings, table: str, partition: int) -> AIOKafkaProducer:
    """Starting it fences the partition's previous owner, and aborts what that one left open."""
    return new_producer(
        kafka,
        transactional_id=f"{kafka.group(table)}.{partition}",
        transaction_timeout_ms=to_millis(_TRANSACTION_SECONDS),
        max_batch_size=512 * 1024,
        retry_backoff_ms=5,
    )


def commit_limit_seconds(kafka: KafkaSettings) -> float:
    """After this long, either we give a commit up or Kafka aborts it."""
    return min(kafka.request_timeout_seconds, _TRANSACTION_SECONDS)


def report_unless_fenced(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """Every handover ends in a fence, which aiokafka also leaves in futures that nobody awaits."""
    if not isinstance(context.get("exception"), ProducerFenced):
        loop.default_exception_handler(context)


async def commit(
    producer: AIOKafkaProducer, kafka: KafkaSettings, transaction: Transaction
) -> None:
    """If this raises, the transaction may or may not be stored: drop the rows and the producer."""
    committing = asyncio.create_task(_commit(producer, kafka, transaction))
    try:
        await asyncio.shield(committing)
    except (IllegalOperation, AssertionError) as error:
        # What aiokafka raises if it was fenced, or lost its transaction, between two of our calls.
        raise failure_of(producer) from error
    except asyncio.CancelledError:
        # A transaction left open would hold up every reader until the next owner comes.
        await asyncio.wait([committing], timeout=_FINISH_SECONDS)
        committing.cancel()
        await asyncio.gather(committing, return_exceptions=True)
        raise


async def _commit(
    producer: AIOKafkaProducer, kafka: KafkaSettings, transaction: Transaction
) -> None:
    async with asyncio.timeout(kafka.request_timeout_seconds), producer.transaction():
        sends = [
            await producer.send_batch(packed, kafka.topic(topic), partition=partition)
            for (topic, partition), records in transaction.records.items()
            for packed in _pack(producer, records)
        ]
        # aiokafka would commit the rest of a transaction in which one send failed.
        for outcome in await asyncio.gather(*sends, return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome


def _pack(producer: AIOKafkaProducer, records: Iterable[Outgoing]) -> Iterator[BatchBuilder]:
    packed = producer.create_batch()
    for key, value, headers in records:
        # An empty batch takes a record of any size.
        while packed.append(timestamp=None, key=key, value=value, headers=[*headers]) is None:
            yield packed
            packed = producer.create_batch()
    yield packed
