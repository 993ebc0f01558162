"""A role's `/metrics`, `/live` and `/ready`, served from a thread so that a wedged role answers."""

import asyncio
import selectors
import socket
import threading
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

import structlog
from prometheus_client import ProcessCollector, disable_created_metrics, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4
from prometheus_client.registry import Collector

from schemas.settings.metrics import MetricsSettings
from schemas.topics import Topic
from streams.errors import SetupError
from streams.role import Role

log = structlog.get_logger()

_SCRAPE_SECONDS = 8


class _Health(Collector):
    def __init__(self, settings: MetricsSettings, role: Role) -> None:
        self._role = role
        self._wedged_seconds = settings.wedged_seconds
        self._loop = asyncio.get_running_loop()
        self._loop_turned = time.monotonic()

    async def watch_loop(self) -> None:
        """Beats may come from a thread, so they alone do not show that the event loop turns."""
        while True:
            self._loop_turned = time.monotonic()
            await asyncio.sleep(min(3, self._wedged_seconds / 10))

    @property
    def live(self) -> bool:
        silent_since = min(self._role.last_beat, self._loop_turned)
        return time.monotonic() - silent_since < self._wedged_seconds

    @property
    def ready(self) -> bool:
        role = self._role
        hindered = role.stopping.is_set() or any(role.out_of_reach.values())
        return self.live and role.ready and not hindered

    def collect(self) -> Iterator[GaugeMetricFamily]:
        role = self._role
        for name, meaning, value in (
            ("live", "1 while the role's main loop turns.", self.live),
            ("ready", "1 once the role has caught up and is at work.", self.ready),
            ("lag_records", "Records for this process that it has not handled.", role.lag),
            (
                "last_progress_timestamp_seconds",
                "When it last handled records, or found that there were none.",
                role.last_progress,
            ),
        ):
            gauge = GaugeMetricFamily(f"onetake_role_{name}", meaning, labels=["role"])
            gauge.add_metric([role.name], float(value))
            yield gauge
        out_of_reach = GaugeMetricFamily(
            "onetake_topic_out_of_reach",
            "1 for each topic whose records may be neither applied nor rejected.",
            labels=["role", "topic", "reason"],
        )
        for reason, topics in role.out_of_reach.items():
            for topic in Topic:
                out_of_reach.add_metric([role.name, topic, reason], topic in topics)
        yield out_of_reach

    def scrape(self) -> bytes:
        """Collected on the event loop, so that collectors read a role's state without locks."""

        async def collect() -> bytes:
            return generate_latest(self._role.registry)

        return asyncio.run_coroutine_threadsafe(collect(), self._loop).result(_SCRAPE_SECONDS)


class _Server(ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    timeout = 0

    def __init__(self, settings: MetricsSettings, health: _Health) -> None:
        self.address_family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
        self.health = health
        try:
            super().__init__((settings.host, settings.port), _Routes)
        except OSError as error:
            raise SetupError(
                f"Cannot serve metrics on {settings.host}:{settings.port}: {error.strerror}. "
                "Check metrics.host, and give each process its own metrics.port."
            ) from None

    def serve_until_closed(self, stop: socket.socket) -> None:
        """Until the other end of `stop` closes. `serve_forever` would poll for its own end."""
        with selectors.DefaultSelector() as selector:
            for each in (self, stop):
                selector.register(each, selectors.EVENT_READ)
            while all(key.fileobj is self for key, _ in selector.select()):
                self.handle_request()

    def handle_error(self, request: Any, client_address: Any) -> None:
        log.warning("health_request_failed", exc_info=True)


class _Routes(BaseHTTPRequestHandler):
    server: _Server
    timeout = 10

    def do_GET(self) -> None:
        health = self.server.health
        match self.path.partition("?")[0]:
            case "/live":
                self._verdict(health.live, "live")
            case "/ready":
                self._verdict(health.ready, "ready")
            case "/metrics":
                try:
                    self._answer(HTTPStatus.OK, health.scrape())
                except TimeoutError:
                    self._verdict(False, "answering")
            case _:
                self._answer(HTTPStatus.NOT_FOUND, b"try /metrics, /live or /ready\n")

    def _verdict(self, holds: bool, word: str) -> None:
        if holds:
            self._answer(HTTPStatus.OK, f"{word}\n".encode())
        else:
            self._answer(HTTPStatus.SERVICE_UNAVAILABLE, f"not {word}\n".encode())

    def _answer(self, status: HTTPStatus, body: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Type", CONTENT_TYPE_PLAIN_0_0_4)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Probes come every few seconds, and a request line is a stranger's text."""


@asynccontextmanager
async def serve_health(settings: MetricsSettings, role: Role) -> AsyncIterator[str]:
    """Yields the base URL, such as `http://127.0.0.1:9464`."""
    disable_created_metrics()  # type: ignore[no-untyped-call]
    health = _Health(settings, role)
    role.registry.register(health)
    ProcessCollector(registry=role.registry)
    stop, stopper = socket.socketpair()
    with stop, stopper, _Server(settings, health) as server:
        port = server.server_address[1]
        serving = threading.Thread(target=server.serve_until_closed, args=(stop,), daemon=True)
        serving.start()
        watching = asyncio.create_task(health.watch_loop())
        log.info("health_listening", port=port)
        try:
            host = f"[{settings.host}]" if ":" in settings.host else settings.host
            yield f"http://{host}:{port}"
        finally:
            watching.cancel()
            stopper.close()
            await asyncio.to_thread(serving.join)
