"""The `api` role."""

import asyncio
import os
import resource
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext, suppress

import structlog
import uvicorn
from fastapi import FastAPI
from prometheus_client import Gauge
from starlette.types import ASGIApp

from onetake.api.app import build_app
from onetake.api.connections import KEEP_ALIVE_SECONDS, Connections
from onetake.api.listener import SHARED, listener
from onetake.api.problems import Problem
from onetake.api.services import Services
from processors.storage.disk_metrics import DiskMetrics
from processors.storage.link_keys import with_link_keys
from schemas.settings.root import Settings
from streams.errors import SetupError
from streams.kafka.publisher import Publisher
from streams.role import Role
from streams.waiting import until_set

log = structlog.get_logger()

_DRAIN_SECONDS = 15
_LAME_DUCK_SECONDS = 1
"""In which clients that keep their connections busy are told to make new ones."""


class _Server(uvicorn.Server):
    """Serves until `stopping` is set, and calls `each_second` meanwhile."""

    def __init__(
        self,
        app: ASGIApp,
        connections: Connections,
        stopping: asyncio.Event,
        each_second: Callable[[], None] = lambda: None,
    ) -> None:
        config = uvicorn.Config(
            app,
            lifespan="on" if isinstance(app, FastAPI) else "off",
            http=connections.protocol(),
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_lame_duck=_LAME_DUCK_SECONDS if isinstance(app, FastAPI) else 0,
            timeout_graceful_shutdown=_DRAIN_SECONDS,
        )
        super().__init__(config)
        self._stopping = stopping
        self._each_second = each_second
        self._connections = connections

    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        return nullcontext()

    async def main_loop(self) -> None:
        """uvicorn's own wakes ten times a second."""
        while not (await self.on_tick(0) or self._stopping.is_set()):
            self._connections.sweep()
            self._each_second()
            await until_set(self._stopping, 1)


@asynccontextmanager
async def standing_by(settings: Settings) -> AsyncIterator[None]:
    """While the role waits for Kafka before it can run, callers are told to come back."""
    if os.environ.get(SHARED):
        yield
        return
    problem = Problem(503, "unavailable", "We are starting. Send the same request again shortly.")
    over = asyncio.Event()
    with listener(settings.api) as listening:
        server = _Server(problem.response(), _connections(settings), over)
        serving = asyncio.create_task(server.serve([listening]))
        try:
            yield
        finally:
            over.set()
            await serving


async def run(settings: Settings, role: Role) -> None:
    if settings.api.operator_token is None:
        raise SetupError("Set api.operator_token, to a random text of at least 24 characters.")
    connections = _connections(settings)
    opened = Gauge("onetake_api_connections", "Open connections.", registry=role.registry)
    opened.set_function(connections.__len__)
    settings = await with_link_keys(settings)
    app = build_app(settings.api, role.registry)

    def report() -> None:
        role.progressed()
        role.ready = True

    with listener(settings.api) as listening:
        async with Publisher(settings.kafka) as publisher, asyncio.TaskGroup() as tasks:
            api = app.state.services = Services(settings, role, publisher)
            streams = Gauge("onetake_api_event_streams", "Open streams.", registry=role.registry)
            streams.set_function(api.quotas.streams.total)
            role.registry.register(disks := DiskMetrics(settings, api.storage))
            watches = [
                tasks.create_task(each.run())
                for each in (api.watch, api.storage_watch, api.topic_inspector, api.pools, disks)
            ]
            log.info("api_listening", port=listening.getsockname()[1])
            await _Server(app, connections, role.stopping, report).serve([listening])
            for watch in watches:
                watch.cancel()
        await api.progress.aclose()
        api.index.close()


def _connections(settings: Settings) -> Connections:
    """Each holds a file, and the usual soft limit is 1,024."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    # The rest are for storage, the index and Kafka.
    return Connections(min(settings.api.max_connections, files * 3 // 4))
