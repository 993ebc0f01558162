"""The `index` role."""

import asyncio
from collections.abc import Mapping

import sqlalchemy as sa
import structlog

from processors.index.database import database_url, is_busy, open_database
from processors.index.migrate import migrate
from processors.index.tables import TOPICS
from processors.index.writer import Writer
from schemas.settings.root import Settings
from streams.derived.app import run_processor
from streams.derived.processor import Batch, Bounds, Partition, Processor, Rewind
from streams.errors import SetupError
from streams.role import Role

log = structlog.get_logger()

_PAUSE_SECONDS = 0.5


class Indexer(Processor):
    topics = TOPICS

    def __init__(self, writer: Writer) -> None:
        self._writer = writer

    async def assigned(self, partitions: Mapping[Partition, Bounds]) -> Mapping[Partition, int]:
        return await asyncio.to_thread(self._writer.resume, partitions)

    async def handle(self, batch: Batch) -> None:
        try:
            await asyncio.to_thread(self._writer.write, batch)
        except sa.exc.DBAPIError as error:
            # It may have been deleted. What it holds when it answers again says where to go on.
            log.warning("database_failed", error=type(error.orig).__name__)
            await asyncio.sleep(_PAUSE_SECONDS)
            raise Rewind from None


async def run(settings: Settings, role: Role) -> None:
    engine = open_database(database_url(settings), writer=True)
    try:
        await asyncio.to_thread(migrate, engine)
    except (sa.exc.DBAPIError, OSError) as error:
        # Behind another process that is rebuilding, we migrate when we are assigned partitions.
        if not is_busy(error):
            raise SetupError(
                "Cannot open the index. Check index.url, and that the database exists and is "
                "running. A damaged index can be deleted: it is rebuilt from Kafka."
            ) from None
    try:
        await run_processor(settings.kafka, role, Indexer(Writer(engine, settings)))
    finally:
        engine.dispose()
