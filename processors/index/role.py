"""The `index` role."""

import asyncio
import contextlib
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import TypeVar

import sqlalchemy as sa
import structlog

from processors.index.database import database_url, open_database, sole_writer
from processors.index.migrate import migrate
from processors.index.tables import TOPICS
from processors.index.writer import StalePosition, Writer
from schemas.backoff import Backoff
from schemas.base import to_millis
from schemas.settings.root import Settings
from streams.errors import SetupError
from streams.reading.follower import Partition, following
from streams.reading.group import KAFKA_TROUBLE, Group
from streams.role import Assignment, Role

log = structlog.get_logger()

T = TypeVar("T")

_RETRIES = Backoff(0.1, 5)


class Indexer:
    """Copies partition n of each topic, from the positions that the database holds."""

    def __init__(self, settings: Settings, role: Role, writer: Writer, thread: Executor) -> None:
        self._kafka = kafka = settings.kafka
        # Each answer from Kafka shows that a quiet index is still current.
        self._longest_wait_millis = to_millis(settings.index.stale_seconds / 4)
        self._writer = writer
        self._thread = thread
        self._group = Group(kafka, role.name, TOPICS, role)

    async def run(self) -> None:
        await self._group.run(self._serve)

    async def _serve(self, assignment: Assignment) -> None:
        waits = _RETRIES.waits()
        while True:
            try:
                await self._copy(assignment)
            except StalePosition:
                pass
            except sa.exc.DBAPIError as error:
                # It may have been deleted. When it answers again, it says where to go on.
                log.warning("database_failed", error=type(error.orig).__name__)
            except KAFKA_TROUBLE:
                raise
            except Exception:
                log.exception("batch_failed", partition=assignment.partition)
            if assignment.ready:
                assignment.ready, waits = False, _RETRIES.waits()
            await asyncio.sleep(next(waits))

    async def _copy(self, assignment: Assignment) -> None:
        partitions = [Partition(topic, assignment.partition) for topic in TOPICS]
        async with following(
            self._kafka, partitions, assignment, longest_wait_millis=self._longest_wait_millis
        ) as follower:
            positions = await self._in_thread(self._writer.resume, follower.bounds)
            for partition, position in positions.items():
                follower.seek(partition, position)
            async for batch in follower.replay():
                await self._in_thread(self._writer.write, batch)
            assignment.ready = True
            async for batch in follower.tail():
                await self._in_thread(self._writer.write, batch)

    async def _in_thread(self, call: Callable[..., T], argument: object) -> T:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, call, argument)
        finally:
            # The partitions that wait for the thread are live for as long as its calls return.
            for assignment in self._group.assignments.values():
                assignment.beat()


async def run(settings: Settings, role: Role) -> None:
    url = database_url(settings)
    with contextlib.ExitStack() as opened:
        engine = open_database(url, writer=True)
        try:
            opened.enter_context(sole_writer(url))
            opened.callback(engine.dispose)
            await asyncio.to_thread(migrate, engine)
        except (sa.exc.DBAPIError, OSError):
            raise SetupError(
                "Cannot open the index. Check index.url, and that the database exists and is "
                "running. A damaged index can be deleted: it is rebuilt from Kafka."
            ) from None
        thread = opened.enter_context(ThreadPoolExecutor(1))
        await Indexer(settings, role, Writer(engine, settings), thread).run()
