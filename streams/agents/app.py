"""Runs a Faust agent for each topic, inside the role's own event loop."""

import asyncio
import contextlib
import logging
import time
from asyncio import FIRST_COMPLETED
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import cast

import faust
import structlog
from faust.app import BootStrategy
from faust.tables import TableManager
from faust.types import Message

from schemas.backoff import Backoff
from schemas.base import Millis, to_millis
from schemas.settings.kafka import KafkaSettings
from streams.agents.since import Since
from streams.agents.transport import Consumer, Transport
from streams.role import Role

log = structlog.get_logger()

Handler = Callable[[Message], Awaitable[None]]
"""Called at least once for each committed record, in order, and again for as long as it raises."""

_REJOIN_SECONDS = 1
_COMMIT_SECONDS = 1
_QUEUED_RECORDS = 32
"""Few, since each may be megabytes."""
_HANDOVER_SECONDS = 2
_RETRIES = Backoff(0.1, 5)


class NotYet(Exception):
    """From a handler that has said for itself what the record waits for."""


@dataclass(frozen=True)
class Hooks:
    on_lost: Callable[[int], None] = lambda count: None
    """Kafka deleted this many offsets before they were handled."""
    on_released: Callable[[], None] = lambda: None
    """A record will not be tried again here: it is handled, or its partition has gone."""


class _NoTables(TableManager):
    async def on_start(self) -> None:
        """Without Faust's one-second wait for tables to be declared."""
        await self._update_channels()
        await self.recovery.start()


class _ConsumerOnly(BootStrategy):
    enable_web = False
    enable_kafka_producer = False


class App(faust.App):
    """One membership of the group. It opens no port, and creates no topic or folder."""

    BootStrategy = _ConsumerOnly

    def __init__(
        self,
        kafka: KafkaSettings,
        group: str,
        handlers: Mapping[str, Handler],
        since: Since | None,
        hooks: Hooks,
        poll_records: int | None,
    ) -> None:
        super().__init__(
            group,
            loop=asyncio.get_running_loop(),
            web_enabled=False,
            topic_allow_declare=False,
            topic_disable_leader=True,
            stream_recovery_delay=0,
            stream_wait_empty=False,
            stream_buffer_maxsize=_QUEUED_RECORDS,
            broker_commit_interval=_COMMIT_SECONDS,
            broker_commit_every=None,
            broker_max_poll_records=poll_records,
            key_serializer="raw",
            value_serializer="raw",
            TableManager=_NoTables,
        )
        self.kafka = kafka
        self.since = since
        """Where to begin in a partition for which the group has no offset. None is its start."""
        self.hooks = hooks
        self._handlers = handlers
        self._calls_began: dict[str, float] = {}
        self._queues: dict[str, asyncio.Queue[object]] = {}
        for topic in handlers:
            self.agent(self.topic(topic, acks=False, allow_empty=True), name=topic)(self._agent)

    @property
    def _reader(self) -> Consumer:
        return cast(Consumer, self.consumer)

    def has_room(self, topic: str) -> bool:
        """Whether the topic's agent can be given a record with no wait."""
        return self.flow_control.is_active() and not self._queues[topic].full()

    async def _agent(self, stream: faust.StreamT[bytes]) -> None:
        channel = cast(faust.TopicT, stream.channel)
        self._queues[channel.topics[0]] = channel.queue
        async for event in stream.events():
            try:
                await self._handle(event.message)
            finally:
                self.hooks.on_released()

    async def _handle(self, message: Message) -> None:
        """Faust never redelivers a record whose handler raised, so the retries are here."""
        owned, topic = self._reader.owned, message.topic
        for wait in _RETRIES.waits():
            if owned is None or owned is not self._reader.owned:
                return
            self._calls_began[topic] = time.monotonic()
            try:
                await self._handlers[topic](message)
            except NotYet:
                pass
            except Exception:
                where = {"topic": topic, "partition": message.partition, "at": message.offset}
                log.exception("record_failed", **where)
            else:
                offsets = owned[message.tp]
                offsets.handled, offsets.last_progress = message.offset + 1, time.time()
                if self.since is not None:
                    self.since.handled(message.tp, to_millis(message.timestamp))
                return
            finally:
                del self._calls_began[topic]
            await asyncio.sleep(wait)

    def _new_transport(self) -> Transport:
        return Transport(self.conf.broker_consumer, self)

    def _create_directories(self) -> None:
        pass

    def report(self, role: Role) -> None:
        owned = self._reader.owned
        for tp, offsets in (owned or {}).items():
            # Waiting for Kafka is being alive. A call that never returns is not.
            offsets.last_beat = self._calls_began.get(tp.topic, time.monotonic())
        role.report((owned or {}).values(), rebalancing=owned is None)

    async def serve(self) -> None:
        """Returns when Faust gives up, as it does on any failed commit."""
        try:
            await self.start()
            await self.wait_until_stopped()
        except Exception as error:
            self.crash_reason = error

    async def leave(self) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._reader.release(), _HANDOVER_SECONDS)
        await self.stop()


async def run_agents(
    kafka: KafkaSettings,
    role: Role,
    handlers: Mapping[str, Handler],
    since: Millis | None = None,
    hooks: Hooks | None = None,
    poll_records: int | None = None,
) -> None:
    """Until the role stops, rejoining after any failure. The keys are topics' full names.

    Where the group has no offset, as after a week with no member, records before `since` are left.
    Without `poll_records`, one poll may take megabytes from each partition.
    """
    since_by_partition = None if since is None else Since(since)
    for library in ("faust", "mode"):
        # They narrate every step, and print records.
        logging.getLogger(library).setLevel(logging.CRITICAL)
    while not role.stopping.is_set():
        app = App(
            kafka,
            kafka.group(role.name),
            handlers,
            since_by_partition,
            hooks or Hooks(),
            poll_records,
        )
        serving = asyncio.create_task(app.serve())
        stopping = asyncio.create_task(role.stopping.wait())
        try:
            while not (serving.done() or role.stopping.is_set()):
                pause = role.seconds_to_report(rebalancing=app.rebalancing)
                await asyncio.wait([serving, stopping], timeout=pause, return_when=FIRST_COMPLETED)
                app.report(role)
        finally:
            role.report_outage()
            reason = app.crash_reason
            serving.cancel()
            stopping.cancel()
            await app.leave()
        if reason:
            log.warning("rejoining", error=type(reason).__name__)
            await asyncio.sleep(_REJOIN_SECONDS)
