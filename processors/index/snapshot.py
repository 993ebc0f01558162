"""One consistent read of the index, which knows whether the index can be believed."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import sqlalchemy as sa
import structlog

from processors.index.database import database_url, open_database
from processors.index.tables import NOW, positions
from schemas.base import to_millis
from schemas.settings.root import Settings
from schemas.topics import Topic

log = structlog.get_logger()

T = TypeVar("T")

_READERS = 4
_QUERY_SECONDS = 30
_QUIET_SECONDS = 10
_PROGRESS = sa.select(
    sa.func.count(positions.c.current_at), NOW - sa.func.min(positions.c.current_at)
).where(
    positions.c.topic == sa.bindparam("topic"), positions.c.partition < sa.bindparam("partitions")
)


class IndexUnavailable(Exception):
    """The index is unreachable, being rebuilt or too far behind. It says nothing of the answer."""


class Snapshots:
    def __init__(self, settings: Settings, partitions: int) -> None:
        self._engine = open_database(database_url(settings), writer=False)
        self._partitions = partitions
        self._stale_seconds = settings.index.stale_seconds
        self._quiet_until = 0.0
        # Threads of its own, so that slow storage cannot hold up queries.
        self._threads = ThreadPoolExecutor(_READERS, "index")

    async def read(
        self,
        topic: Topic,
        query: Callable[[sa.Connection], T],
        needs_fresh: Callable[[T], bool] = lambda _: False,
    ) -> T:
        """Run a query on what came from one topic, once that has been indexed in full."""

        def run() -> T:
            with self._engine.begin() as connection:
                of_topic = {"topic": topic.value, "partitions": self._partitions}
                built, age = connection.execute(_PROGRESS, of_topic).one()
                if built < self._partitions:
                    raise IndexUnavailable
                found = query(connection)
            if age > to_millis(self._stale_seconds) and needs_fresh(found):
                raise IndexUnavailable
            return found

        try:
            async with asyncio.timeout(_QUERY_SECONDS):
                return await asyncio.get_running_loop().run_in_executor(self._threads, run)
        except (sa.exc.DBAPIError, sa.exc.InvalidRequestError, TimeoutError) as error:
            if time.monotonic() > self._quiet_until:
                self._quiet_until = time.monotonic() + _QUIET_SECONDS
                log.warning("index_unreachable", error=type(error.__cause__ or error).__name__)
            raise IndexUnavailable from error

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._engine.dispose()
