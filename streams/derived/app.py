"""Runs a processor as a Faust agent, inside the role's own event loop."""

import asyncio
import contextlib
import logging
from collections.abc import Callable
from typing import Any

import faust
import structlog
from faust.app import BootStrategy
from faust.tables import TableManager
from faust.types import AppT, Message

from schemas.settings.kafka import KafkaSettings
from streams.derived.feed import Cursor, Feed
from streams.derived.processor import Batch, Processor, Rewind
from streams.derived.transport import Transport
from streams.role import Role

log = structlog.get_logger()

_BEAT_SECONDS = 0.5
_RESTART_SECONDS = 1
_COMMIT_SECONDS = 1
_HANDOVER_SECONDS = 2
_QUEUED_BATCHES = 4


class _NoTables(TableManager):
    async def on_start(self) -> None:
        """Without Faust's one-second wait for tables to be declared."""
        await self._update_channels()
        await self.recovery.start()


class _ConsumerOnly(BootStrategy):
    enable_web = False
    enable_kafka_producer = False


class _Batches(faust.Schema[None, tuple[Cursor, Batch]]):
    def loads_value(self, app: AppT, message: Message, **_: Any) -> Any:
        return message.value


class DerivedApp(faust.App):
    """One membership of the group. It opens no port, and creates no topic or folder."""

    BootStrategy = _ConsumerOnly

    def __init__(self, feed: Feed, group: str) -> None:
        super().__init__(
            group,
            loop=asyncio.get_running_loop(),
            web_enabled=False,
            topic_allow_declare=False,
            topic_disable_leader=True,
            stream_recovery_delay=0,
            stream_wait_empty=False,
            stream_buffer_maxsize=_QUEUED_BATCHES,
            broker_commit_interval=_COMMIT_SECONDS,
            broker_commit_every=None,
            TableManager=_NoTables,
        )
        self.feed = feed
        self.agent(self.topic(*feed.topics, schema=_Batches(), acks=False), name=group)(self._work)

    async def _work(self, batches: faust.StreamT[tuple[Cursor, Batch]]) -> None:
        async for cursor, batch in batches:
            try:
                await self.feed.deliver(cursor, batch)
            except Rewind as rewind:
                await self.feed.revoke()
                await self.crash(rewind)

    def _new_transport(self) -> Transport:
        return Transport(self.conf.broker_consumer, self)

    def _create_directories(self) -> None:
        pass

    async def serve(self) -> None:
        """Returns when Faust gives up, as it does on any failed commit."""
        try:
            await self.start()
            await self.wait_until_stopped()
        except Exception as error:
            self.crash_reason = error

    async def leave(self) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_HANDOVER_SECONDS), self.feed.calling:
                self.consumer.stop_flow()
                if not self.crash_reason:
                    await self.consumer.commit()
        cursors, self.feed.cursors = self.feed.cursors, None
        await self.stop()
        self.feed.cursors = cursors
        await self.feed.revoke()


async def run_processor(kafka: KafkaSettings, role: Role, processor: Processor) -> None:
    """Feed the processor until the role is stopped, rejoining the group after any failure."""
    for library in ("faust", "mode"):
        # They narrate every step, and print records.
        logging.getLogger(library).setLevel(logging.CRITICAL)
    while not role.stopping.is_set():
        app = DerivedApp(Feed(kafka, role, processor), kafka.group(role.name))
        serving = asyncio.create_task(app.serve())
        try:
            await _watch(serving, role, app.feed.calling.locked)
        finally:
            role.ready = False
            reason = app.crash_reason
            serving.cancel()
            await app.leave()
        if reason and not isinstance(reason, Rewind):
            log.warning("rejoining", error=type(reason).__name__)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(role.stopping.wait(), _RESTART_SECONDS)


async def _watch(serving: asyncio.Task[None], role: Role, calling: Callable[[], bool]) -> None:
    stopping = asyncio.create_task(role.stopping.wait())
    try:
        while not (serving.done() or stopping.done()):
            # Waiting for Kafka is being alive. A call that never returns is not.
            if not calling():
                role.beat()
            await asyncio.wait(
                [serving, stopping], timeout=_BEAT_SECONDS, return_when=asyncio.FIRST_COMPLETED
            )
    finally:
        stopping.cancel()
