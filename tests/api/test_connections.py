"""The API's server, with a small application and short limits."""

import asyncio
import contextlib
import socket

import pytest

from onetake.api import connections
from onetake.api.connections import Connections
from onetake.api.role import _Server
from tests.support.waiting import async_wait_for

LIMIT = 0.5
MIB = 2**20


async def application(scope, receive, send):
    size = 0
    while True:
        message = await receive()
        size += len(message.get("body", b""))
        if not message.get("more_body"):
            break
    await send({"type": "http.response.start", "status": 200, "headers": []})
    if scope["path"] == "/stream":
        await receive()
    for _ in range(64 if scope["path"] == "/download" else 0):
        await send({"type": "http.response.body", "body": bytes(MIB), "more_body": True})
    await send({"type": "http.response.body", "body": b"got %d" % size})


class Served:
    def __init__(self, port, connections):
        self.port, self.connections, self.writers = port, connections, []

    async def connect(self, sent=b""):
        reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
        self.writers.append(writer)
        writer.write(sent)
        return reader, writer

    async def get(self, path):
        """The status line, and the rest unread."""
        reader, writer = await self.connect(f"GET {path} HTTP/1.1\r\n\r\n".encode())
        return await reader.readline(), reader, writer

    async def holds(self, count):
        await async_wait_for(lambda: len(self.connections) == count, f"{count} connections")

    async def a_limit_passes(self):
        reader, _ = await self.connect()
        await closed(reader)


async def closed(reader):
    async with asyncio.timeout(90):
        with contextlib.suppress(ConnectionResetError):
            await reader.read()


@pytest.fixture
async def served():
    stopping, limits = asyncio.Event(), Connections(most=4)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        serving = asyncio.create_task(_Server(application, limits, stopping).serve([listener]))
        yield (served := Served(listener.getsockname()[1], limits))
        for writer in served.writers:
            writer.transport.abort()
        stopping.set()
        await serving


@pytest.fixture
def impatient(monkeypatch):
    for name in ("HEAD_SECONDS", "KEEP_ALIVE_SECONDS", "UNREAD_SECONDS", "_STUCK_SECONDS"):
        monkeypatch.setattr(connections, name, LIMIT)


async def test_what_waits_on_its_client_is_closed_and_what_is_at_work_lives(served, impatient):
    await served.get("/stream")
    reader, upload = await served.connect(b"POST / HTTP/1.1\r\nContent-Length: 2\r\n\r\na")
    await served.get("/download")
    await served.a_limit_passes()
    await served.holds(2)

    _, _, answered = await served.get("/")
    answered.write(b"\r\n")
    _, dripping = await served.connect(b"GET / HTTP/1.1\r\n")
    await served.holds(4)

    def drip():
        if not dripping.is_closing():
            dripping.write(b"A: b\r\n")
        return len(served.connections) == 2

    await async_wait_for(drip, "the dripping header to be cut")
    upload.write(b"b")
    assert await reader.readuntil(b"got 2")


async def test_a_slow_reader_keeps_its_download(served, impatient, monkeypatch):
    monkeypatch.setattr(connections, "HEAD_SECONDS", 4)
    # Reading shows between two sweeps, so the limit must span several.
    monkeypatch.setattr(connections, "UNREAD_SECONDS", 2.5)
    _, reader, _ = await served.get("/download")
    passing = asyncio.create_task(served.a_limit_passes())
    while not passing.done():
        await reader.readexactly(32 * 1024)
        await asyncio.wait([passing], timeout=0.02)
    await reader.readexactly(40 * MIB)


async def test_only_so_many_downloads_may_go_unread(served, monkeypatch):
    monkeypatch.setattr(connections, "MAX_UNREAD", 1)
    monkeypatch.setattr(connections, "UNREAD_SECONDS", 600)
    for _ in range(3):
        await served.get("/download")
    await served.holds(1)


async def test_idle_connections_make_room_and_busy_ones_do_not(served, monkeypatch):
    monkeypatch.setattr(connections, "HEAD_SECONDS", 600)
    silent = [(await served.connect())[0] for _ in range(10)]
    assert [(await served.get("/stream"))[0] for _ in range(4)] == [b"HTTP/1.1 200 OK\r\n"] * 4
    await asyncio.gather(*map(closed, silent))
    refused, _ = await served.connect()
    assert b" 503 " in await refused.readline()
    assert len(served.connections) == 4


async def test_headers_without_end_are_refused(served, monkeypatch):
    monkeypatch.setattr(connections, "HEAD_SECONDS", 600)
    reader, _ = await served.connect(b"GET / HTTP/1.1\r\nA: " + b"b" * 4 * MIB)
    await closed(reader)
