"""Faust's Kafka driver, corrected for transactional topics.

Faust reads aborted records, so it is given our client. It miscounts the gaps that commit markers
leave, and acknowledges a record whose handler raised, so it commits what the agents have handled.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

import structlog
from aiokafka import AIOKafkaConsumer
from aiokafka.errors import KafkaError
from faust.transport.drivers import aiokafka as driver
from faust.types import TP, Message
from mode.utils.futures import maybe_async

from streams.kafka.clients import close
from streams.kafka.fetch_patches import next_answer
from streams.kafka.shapes import Shape, TopicChanged, is_recreated, new_member, shapes_of
from streams.role import Assignment

if TYPE_CHECKING:
    from streams.agents.app import App

log = structlog.get_logger()

_POLL_SECONDS = 0.25
_SETTLED_POLL_MILLIS = 2000


@dataclass
class Offsets(Assignment):
    """The offsets of one partition, for as long as one assignment lasts."""

    committed: int | None = None
    handled: int = 0
    fetched: int = 0
    backlog_end: int = 0


class _Client(driver.AIOKafkaConsumerThread):
    """Runs in the app's own loop. Faust's thread cannot be stopped while the broker is down."""

    def _create_worker_consumer(self, transport: driver.Transport) -> AIOKafkaConsumer:
        return new_member(
            cast("App", self.app).kafka,
            self.app.conf.id,
            max_poll_records=self.app.conf.broker_max_poll_records,
        )

    async def start(self) -> None:
        await self.on_start()

    async def stop(self) -> None:
        if self._consumer is not None:
            await close(self._consumer)

    async def call_thread(self, fun: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        return await maybe_async(fun(*args, **kwargs))

    def close(self) -> None:
        """`stop` follows, and leaves the group."""


class Consumer(driver.Consumer):
    owned: dict[TP, Offsets] | None = None
    """None between assignments."""
    _shapes: dict[str, Shape]
    """Of the topics that the offsets in `owned` belong to."""

    def _new_consumer_thread(self) -> _Client:
        loop = asyncio.get_running_loop()
        return _Client(self, loop=loop, thread_loop=loop, beacon=self.beacon)

    async def getmany(self, timeout: float) -> AsyncIterator[tuple[TP, Message]]:
        offsets = (self.owned or {}).values()
        if is_settled := bool(offsets) and all(each.ready and not each.lag for each in offsets):
            await next_answer(self._thread._ensure_consumer(), _SETTLED_POLL_MILLIS)
        while not self.flow_active:
            await self.can_resume_flow.wait()
        client = self._thread._ensure_consumer()
        if (owned := self.owned) is None:
            await self._resume(client)
            return
        async for tp, message in super().getmany(0 if is_settled else _POLL_SECONDS):
            if owned is not self.owned:
                return
            owned[tp].fetched = message.offset + 1
            if cast("App", self.app).has_room(tp.topic):
                # Faust would start two tasks, so that a rebalance could end a wait for room.
                await self.callback(message)
                await asyncio.sleep(0)
            else:
                yield tp, message
        for tp, each in owned.items() if owned is self.owned else ():
            if each.handled >= each.fetched:
                # What lies between is commit markers and aborted records.
                each.handled = await client.position(tp)
                each.polled(client, [tp])
            each.lag = max(0, (client.last_stable_offset(tp) or each.backlog_end) - each.handled)
            each.ready = each.handled >= each.backlog_end

    async def _resume(self, client: AIOKafkaConsumer) -> None:
        generation, partitions = self.app.consumer_generation_id, list(client.assignment())
        shapes = await shapes_of(client, {tp.topic for tp in partitions}) if partitions else {}
        starts, ends, *offsets = await asyncio.gather(
            client.beginning_offsets(partitions),
            client.end_offsets(partitions),
            *map(client.committed, partitions),
        )
        app = cast("App", self.app)
        known = [tp for tp, offset in zip(partitions, offsets, strict=True) if offset is not None]
        unknown = app.since.times(partitions, known, shapes) if app.since else {}
        firsts = await client.offsets_for_times(unknown) if unknown else {}
        if not self.flow_active or generation != self.app.consumer_generation_id:
            return
        self.owned, self._shapes = {}, shapes
        for tp, committed in zip(partitions, offsets, strict=True):
            position = starts[tp] if committed is None else committed
            if tp in firsts:
                position = min(firsts[tp].offset, ends[tp]) if firsts[tp] else ends[tp]
            if not starts[tp] <= position <= ends[tp]:
                log.error("position_lost", topic=tp.topic, partition=tp.partition, at=position)
                app.hooks.on_lost(max(0, starts[tp] - position))
                position = starts[tp]
            self.owned[tp] = Offsets(
                tp.partition, committed=committed, handled=position, backlog_end=ends[tp]
            )
            await self.seek(tp, position)

    async def perform_seek(self) -> None:
        """Faust asks for this after it has dropped records. The next `getmany` does it."""
        self.owned = None

    async def commit(self, topics: Any = None, start_new_transaction: bool = True) -> bool:
        return await self._commit_handled(self.owned or {})

    async def release(self) -> None:
        """Handle nothing more, and commit. Faust alone would repeat a second's records."""
        self.stop_flow()
        owned, self.owned = self.owned, None
        await self._commit_handled(owned or {})

    async def _commit_handled(self, owned: dict[TP, Offsets]) -> bool:
        offsets = {tp: each.handled for tp, each in owned.items() if each.handled != each.committed}
        if not offsets or self.app.crash_reason:
            return False
        if not (await self._has_same_topics() and await self._commit(offsets)):
            return False
        for tp, offset in offsets.items():
            owned[tp].committed = offset
        return True

    async def _has_same_topics(self) -> bool:
        """Committed for a new topic of the same name, an offset would skip its first records."""
        before = self._shapes
        try:
            now = await shapes_of(self._thread._ensure_consumer(), before)
        except (KafkaError, OSError):
            return False
        if any(name not in now or is_recreated(before[name].id, now[name].id) for name in before):
            await self.app.crash(TopicChanged())
            return False
        return True

    async def on_partitions_revoked(self, revoked: set[TP]) -> None:
        await self.release()
        await super().on_partitions_revoked(revoked)

    def on_buffer_full(self, tp: TP) -> None:
        """The fetcher waits for room in the agent's queue, and need not pause the partition."""

    def verify_event_path(self, now: float, tp: TP) -> None:
        """The role reports its own progress."""


class Transport(driver.Transport):
    Consumer = Consumer
