"""What someone may change under a running role: which topic has a name, and its partitions."""

import asyncio
import contextlib
import struct
import time
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakSet

from aiokafka import AIOKafkaConsumer, errors
from aiokafka.admin import AIOKafkaAdminClient

from schemas.backoff import Backoff
from schemas.settings.kafka import KafkaSettings
from streams.kafka.clients import METADATA_MILLIS, new_consumer
from streams.kafka.fetch_patches import wake
from streams.kafka.patches import describe_topics, refresh_unless_known
from streams.role import Assignment

_MISSING_SECONDS = 0.5
_MEMBER_METADATA_MILLIS = 15_000
LOOKS = Backoff(METADATA_MILLIS / 1000, 2 * METADATA_MILLIS / 1000, factor=1.02)
"""The pauses between looks. They double over the 100 s after a start or a change."""
_UNTOLD_SECONDS = LOOKS.longest + 1
"""A watch that has been told nothing for this long asks for itself."""


class Shape(NamedTuple):
    id: str | None
    """New each time that the topic is created. None if the broker has no topic ids."""
    partitions: int


class TopicChanged(errors.KafkaError):  # type: ignore[misc]
    """The reader must open its topics again."""


def is_recreated(stored_id: str | None, present_id: str | None) -> bool:
    return None not in (stored_id, present_id) and stored_id != present_id


async def shapes_of(
    client: AIOKafkaConsumer | AIOKafkaAdminClient, names: Iterable[str]
) -> dict[str, Shape]:
    """As a broker knows them now. A topic that does not exist is left out."""
    shapes = {}
    for each in await describe_topics(client, list(names)):
        if each["error_code"] == errors.UnknownTopicOrPartitionError.errno:
            continue
        if each["error_code"]:
            raise errors.for_code(each["error_code"])()
        halves = each.get("topic_id", {}).values()
        topic_id = struct.pack(">qq", *halves).hex() if any(halves) else None
        shapes[each["topic"]] = Shape(topic_id, len(each["partitions"]))
    return shapes


class TopicWatch:
    """A fetch names its topic, and so would go on unaware in a new topic of that name."""

    def __init__(self, shapes: dict[str, Shape], on_change: Callable[[], None]) -> None:
        self._on_change = on_change
        self.shapes = shapes
        """From before anything was read."""
        self._latest = shapes
        self._latest_at = time.monotonic()

    def check_ids(self) -> None:
        for name, shape in self.shapes.items():
            if name not in self._latest or is_recreated(shape.id, self._latest[name].id):
                raise TopicChanged

    def check_ids_and_partitions(self) -> None:
        if self._latest != self.shapes:
            raise TopicChanged

    def tell(self, shapes: Mapping[str, Shape], asked_at: float) -> None:
        if asked_at > self._latest_at:
            self._latest = {name: shapes[name] for name in self.shapes if name in shapes}
            self._latest_at = asked_at
            if self._latest != self.shapes:
                self._on_change()

    async def keep_looking(self, consumer: AIOKafkaConsumer) -> None:
        while True:
            known_at = self._latest_at
            await asyncio.sleep(
                max(_MISSING_SECONDS, known_at + _UNTOLD_SECONDS - time.monotonic())
            )
            if self._latest_at == known_at:
                asked_at = time.monotonic()
                with contextlib.suppress(errors.KafkaError, OSError):
                    self.tell(await shapes_of(consumer, self.shapes), asked_at)


_watches: set[TopicWatch] = set()
_members: WeakSet[AIOKafkaConsumer] = WeakSet()


def new_member(kafka: KafkaSettings, group: str, **more: Any) -> AIOKafkaConsumer:
    """It rebalances when a topic gains partitions, which it learns from `look_for_all`."""
    member = new_consumer(
        kafka, group_id=group, metadata_max_age_ms=_MEMBER_METADATA_MILLIS, **more
    )
    _members.add(member)
    return member


async def look_for_all(admin: AIOKafkaAdminClient, every_topic: Iterable[str]) -> dict[str, Shape]:
    """The shapes of a deployment's topics. One request serves the whole process."""
    asked_at = time.monotonic()
    shapes = await shapes_of(admin, every_topic)
    for watch in _watches:
        watch.tell(shapes, asked_at)
    for member in _members:
        refresh_unless_known(member, {name: shape.partitions for name, shape in shapes.items()})
    return shapes


@contextlib.asynccontextmanager
async def watching(
    consumer: AIOKafkaConsumer, needed: Mapping[str, int], assignment: Assignment
) -> AsyncIterator[TopicWatch]:
    """First waits, live but not ready, until each topic has the number of partitions needed."""
    while True:
        shapes = await shapes_of(consumer, needed)
        if all(name in shapes and shapes[name].partitions >= needed[name] for name in needed):
            break
        assignment.beat()
        await asyncio.sleep(_MISSING_SECONDS)
    watch = TopicWatch(shapes, partial(wake, consumer))
    looking = asyncio.create_task(watch.keep_looking(consumer))
    _watches.add(watch)
    try:
        yield watch
    finally:
        _watches.remove(watch)
        looking.cancel()
