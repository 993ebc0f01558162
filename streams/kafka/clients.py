"""Kafka clients, set up in the one way that is safe for our topics."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.coordinator.assignors.range import RangePartitionAssignor
from aiokafka.helpers import create_ssl_context

from schemas.base import to_millis
from schemas.settings.kafka import KafkaSettings
from schemas.topics import MAX_TABLE_RECORD_BYTES
from streams.kafka import patches
from streams.kafka.murmur import murmur2
from streams.kafka.tokens import token_provider
from streams.process.ports import LOOPBACK

METADATA_MILLIS = 2000
"""How often we ask whether a topic has gained partitions, or was created again."""

_CLOSE_SECONDS = 2

patches.apply()


def connection(kafka: KafkaSettings) -> dict[str, Any]:
    """The arguments that every aiokafka client takes, the admin client too."""
    arguments: dict[str, Any] = {
        "bootstrap_servers": [server.strip() for server in kafka.bootstrap_servers.split(",")],
        "client_id": "onetake",
        "request_timeout_ms": to_millis(kafka.request_timeout_seconds),
        "security_protocol": kafka.security_protocol,
    }
    if kafka.security_protocol.endswith("SSL"):
        arguments["ssl_context"] = create_ssl_context(
            cafile=kafka.ssl_cafile, certfile=kafka.ssl_certfile, keyfile=kafka.ssl_keyfile
        )
    if kafka.uses_sasl and kafka.sasl_mechanism in ("OAUTHBEARER", "AWS_MSK_IAM"):
        # MSK takes a signed request as an OAuth token, from every client but Java's.
        arguments |= {
            "sasl_mechanism": "OAUTHBEARER",
            "sasl_oauth_token_provider": token_provider(kafka),
        }
    elif kafka.sasl_password:
        arguments |= {
            "sasl_mechanism": kafka.sasl_mechanism,
            "sasl_plain_username": kafka.sasl_username,
            "sasl_plain_password": kafka.sasl_password.get_secret_value(),
        }
        if all(server.startswith(f"{LOOPBACK}:") for server in arguments["bootstrap_servers"]):
            logging.getLogger("aiokafka.conn").addFilter(_matters_on_loopback)
    return arguments


def _matters_on_loopback(record: logging.LogRecord) -> bool:
    return record.msg != "Sending username and password in the clear"


def new_producer(kafka: KafkaSettings, **more: Any) -> AIOKafkaProducer:
    """Idempotent, which also means that every in-sync replica acknowledges."""
    return AIOKafkaProducer(
        **connection(kafka),
        enable_idempotence=True,
        max_request_size=MAX_TABLE_RECORD_BYTES,
        **more,
    )


def new_consumer(kafka: KafkaSettings, **more: Any) -> AIOKafkaConsumer:
    """Sees only committed records, and raises where the default would skip some unnoticed."""
    defaults = {
        "isolation_level": "read_committed",
        "enable_auto_commit": False,
        "auto_offset_reset": "none",
        # The default assignor would give partition n of two topics to two members.
        "partition_assignment_strategy": (RangePartitionAssignor,),
        "session_timeout_ms": to_millis(kafka.session_timeout_seconds),
        "heartbeat_interval_ms": 500,
        # How often the fetcher looks for work unprompted. Whatever gives it work also wakes it.
        "consumer_timeout_ms": 3000,
    }
    return AIOKafkaConsumer(**connection(kafka), **(defaults | more))


async def close(client: AIOKafkaProducer | AIOKafkaConsumer) -> None:
    """Stop a client within a few seconds, even with the broker down."""
    for ending in (client.stop, lambda: patches.abandon(client)):
        task = asyncio.ensure_future(ending())
        await asyncio.wait([task], timeout=_CLOSE_SECONDS)
        if task.done() and not task.cancelled() and task.exception() is None:
            return
        task.cancel()


@contextlib.asynccontextmanager
async def started(
    client: AIOKafkaProducer | AIOKafkaConsumer, kafka: KafkaSettings
) -> AsyncIterator[Any]:
    """The client, started and then closed, neither of which waits for ever."""
    try:
        async with asyncio.timeout(kafka.request_timeout_seconds):
            await client.start()
        yield client
    finally:
        await close(client)


def partition_of(key: bytes, partitions: int) -> int:
    """Where Java's and aiokafka's default partitioners put a key."""
    return (murmur2(key) & 0x7FFFFFFF) % partitions
