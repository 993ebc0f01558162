"""Keeps checking, while a role runs, what it checked of the topics at its start."""

import asyncio
import contextlib
from typing import NoReturn

from schemas.settings.root import Settings
from schemas.topics import Topic
from streams.errors import SetupError
from streams.kafka.clients import METADATA_MILLIS
from streams.kafka.publisher import KafkaUnavailable
from streams.kafka.shapes import LOOKS, look_for_all
from streams.role import OutOfReach, Role
from streams.topics.admin import admin_client
from streams.topics.descriptions import find_topics


async def watch_topics(settings: Settings, role: Role) -> NoReturn:
    while True:
        await asyncio.sleep(METADATA_MILLIS / 1000)
        # The role's own work tells of a cluster that is down, or that refuses us.
        with contextlib.suppress(KafkaUnavailable, SetupError):
            await _watch(settings, role)


async def _watch(settings: Settings, role: Role) -> None:
    fit, pauses = None, LOOKS.waits()
    async with admin_client(settings.kafka) as admin:
        while True:
            shapes = await look_for_all(admin, map(settings.kafka.topic, Topic))
            if shapes != fit:
                pauses = LOOKS.waits()
                found = await find_topics(admin, settings)
                faults = {
                    OutOfReach.MISSING: set(Topic) - found.keys(),
                    OutOfReach.TOO_FEW_PARTITIONS: {
                        topic for topic, each in found.items() if each.partitions < role.partitions
                    },
                    OutOfReach.UNSAFE_SETTINGS: {
                        topic for topic, each in found.items() if each.corrections
                    },
                }
                for reason, topics in faults.items():
                    role.report_out_of_reach(reason, topics)
                fit = None if any(faults.values()) else shapes
            await asyncio.sleep(next(pauses))
