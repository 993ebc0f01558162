"""Runs each order in a warm child process, so that a cancel is a kill and a crash is contained."""

import asyncio
import os
import pickle
import shutil
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import structlog

from processors.media.results import Progress
from processors.storage import Storage, StorageError
from processors.worker.orders import LENGTH_BYTES, Order, Outcome, Setback, framed
from streams.errors import SetupError

log = structlog.get_logger()

_DYING_SECONDS = 2


class Children:
    def __init__(self, log_level: str) -> None:
        self._log_level = log_level
        self._server: tuple[asyncio.subprocess.Process, socket.socket] | None = None
        self._starting = asyncio.Lock()

    async def warm(self) -> socket.socket:
        """Start the fork server, unless it is running."""
        async with self._starting:
            if self._server is None or self._server[0].returncode is not None:
                await self.aclose()
                await self._start()
            assert self._server is not None
            return self._server[1]

    async def aclose(self) -> None:
        if self._server is not None:
            (process, control), self._server = self._server, None
            control.close()
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()

    async def run(
        self, order: Order, report: Callable[[Progress], None] = lambda _: None
    ) -> Outcome | Setback:
        """However this ends, cancelled too, the child is dead and its scratch folder is gone."""
        try:
            return await self._converse(order, report)
        except (OSError, asyncio.IncompleteReadError, SetupError):
            log.warning("child_died")
            return Setback.CRASH
        finally:
            await remove_scratch(order.storage, order.scratch_name)

    async def _start(self) -> None:
        control, theirs = socket.socketpair()
        with theirs:
            process = await asyncio.create_subprocess_exec(
                # -P: nothing in the working folder can stand in for a module.
                *(sys.executable, "-P", "-m", "processors.worker.fork_server"),
                *(str(theirs.fileno()), self._log_level),
                stdin=asyncio.subprocess.DEVNULL,
                stdout=asyncio.subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                # A process with threads cannot fork safely, and NumPy would start some.
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
            )
        self._server = process, control
        control.setblocking(False)
        if not await asyncio.get_running_loop().sock_recv(control, 1):
            raise SetupError("The media libraries did not load. The lines above say why.")

    async def _converse(
        self, order: Order, report: Callable[[Progress], None]
    ) -> Outcome | Setback:
        control = await self.warm()
        ours, theirs = socket.socketpair()
        with theirs:
            reader, writer = await asyncio.open_unix_connection(sock=ours)
            socket.send_fds(control, [b"!"], [theirs.fileno()])
        pid = None
        try:
            # A child gets no work until we know how to kill it.
            pid = await _next_message(reader)
            writer.write(framed(order))
            while isinstance(message := await _next_message(reader), Progress):
                report(message)
            assert isinstance(message, Outcome | Setback)
            pid = None
            return message
        finally:
            if pid and not reader.at_eof():
                with suppress(OSError):
                    os.kill(pid, signal.SIGKILL)
                    await asyncio.wait_for(reader.read(), _DYING_SECONDS)
            writer.close()


async def _next_message(reader: asyncio.StreamReader) -> Any:
    length = int.from_bytes(await reader.readexactly(LENGTH_BYTES))
    return pickle.loads(await reader.readexactly(length))


async def remove_scratch(storage: Storage, name: str) -> None:
    with suppress(StorageError):
        await asyncio.to_thread(lambda: shutil.rmtree(storage.scratch() / name, ignore_errors=True))
