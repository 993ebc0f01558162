"""Looks at the topics for the doctor: which are out of reach, and which were created again."""

import asyncio
import time
from typing import NoReturn

import structlog
from aiokafka import TopicPartition
from aiokafka.admin import AIOKafkaAdminClient

from onetake.role_names import RoleName
from processors.index.tables import TOPICS as INDEXED
from schemas.settings.root import Settings
from schemas.topics import TABLES, Topic
from streams.errors import SetupError
from streams.kafka.clients import METADATA_MILLIS, new_consumer, started
from streams.kafka.publisher import KafkaUnavailable
from streams.kafka.shapes import LOOKS, Shape, is_recreated, look_for_all
from streams.reading.group import with_strays
from streams.topics.admin import admin_client, has_members
from streams.topics.descriptions import find_topics, topic_faults

log = structlog.get_logger()

_OWN_PARTITIONS_ONLY = {
    RoleName.INDEX: INDEXED,
    RoleName.WEBHOOKS: (Topic.TRANSITIONS,),
    RoleName.PROVIDERS: (Topic.STATE,),
}
"""What each role reads without the partitions that were added later."""

_STRAYS_SECONDS = 10


class TopicInspector:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._kafka = settings, settings.kafka
        self._partitions = settings.kafka.partitions or 0
        self._shapes: dict[Topic, Shape] = {}
        """Each topic as it was last seen, even if it is missing now."""
        self._recreated_at: dict[Topic, float] = {}
        self._unfit: list[str] = []
        self._strays: list[str] = []

    def faults(self, window_seconds: float) -> list[str]:
        """What is wrong now, and the topics that this process saw recreated within the window."""
        recent = (t for t, at in self._recreated_at.items() if at > time.time() - window_seconds)
        return [*self._unfit, *self._strays, *map(self._recreated, recent)]

    def _recreated(self, topic: Topic) -> str:
        loss = (
            "It was data: restore a backup."
            if topic in TABLES
            else "What was unread in it is lost: have producers send that period's events again."
        )
        return f"The topic {self._kafka.topic(topic)} was deleted and created again. {loss}"

    async def run(self) -> NoReturn:
        while True:
            try:
                async with admin_client(self._kafka) as admin:
                    await self._keep_looking(admin)
            except (KafkaUnavailable, SetupError):
                pass  # The API's own work tells of a cluster that is down, or that refuses us.
            except Exception:
                # A fault here must not stop the API, which also serves media.
                log.exception("topic_inspection_failed")
            await asyncio.sleep(METADATA_MILLIS / 1000)

    async def _keep_looking(self, admin: AIOKafkaAdminClient) -> NoReturn:
        topics = {self._kafka.topic(topic): topic for topic in Topic}
        before, strays_due, pauses = None, 0.0, LOOKS.waits()
        while True:
            shapes = {
                topics[name]: each for name, each in (await look_for_all(admin, topics)).items()
            }
            for topic, shape in shapes.items():
                if is_recreated(self._shapes.get(topic, shape).id, shape.id):
                    self._recreated_at[topic] = time.time()
            self._shapes |= shapes
            if shapes != before or self._unfit:
                pauses = LOOKS.waits()
                found = await find_topics(admin, self._settings)
                unfit = topic_faults(self._kafka, found, self._partitions)
                self._unfit = [f"{each} Run `onetake topics`." for each in unfit]
            if shapes != before or time.monotonic() > strays_due:
                self._strays = await self._find_strays(shapes)
                strays_due = time.monotonic() + _STRAYS_SECONDS
            before = shapes
            await asyncio.sleep(next(pauses))

    async def _find_strays(self, shapes: dict[Topic, Shape]) -> list[str]:
        faults = []
        for role, topics in _OWN_PARTITIONS_ONLY.items():
            group = self._kafka.group(role)
            added = [
                TopicPartition(self._kafka.topic(topic), number)
                for topic in shapes.keys() & topics
                for number in range(self._partitions, shapes[topic].partitions)
            ]
            if not (added and await has_members(self._kafka, group)):
                continue
            # It does not join. It only reads the group's offsets.
            async with (
                started(new_consumer(self._kafka, group_id=group), self._kafka) as outsider,
                asyncio.timeout(self._kafka.request_timeout_seconds),
            ):
                faults += [
                    f"Partition {each.partition} of {each.topic} was added later, and holds "
                    f"records that {role} does not apply. Find what writes them, and stop it."
                    for each in sorted(await with_strays(outsider, added))
                ]
        return faults
