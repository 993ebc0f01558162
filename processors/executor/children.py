"""Runs media work in warm child processes, so that a cancel is a kill and a crash is contained."""

import asyncio
import os
import pickle
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Generic, NamedTuple, TypeVar

import psutil

from streams.errors import SetupError

LENGTH_BYTES = 4
_DYING_SECONDS = 2
_WATCH_SECONDS = 0.1

_MALLOC = {"arena_max": 1, "hugetlb": 1, "mmap_threshold": 2**24, "trim_threshold": 2**24}
CHILD_ENVIRONMENT = {
    # A process with threads cannot fork safely, and NumPy would start some.
    "OPENBLAS_NUM_THREADS": "1",
    # Page faults would take a fifth of a thumbnail's time. With these, frames share one heap
    # of huge pages, and what is freed is used again.
    "GLIBC_TUNABLES": ":".join(f"glibc.malloc.{name}={value}" for name, value in _MALLOC.items()),
}

Request = TypeVar("Request")
Result = TypeVar("Result")


class ChildDied(Exception):
    """A child ended with no result."""

    def __init__(self, signal_number: int | None = None) -> None:
        super().__init__(signal_number)
        self.signal_number = signal_number


class Overdrawn(Exception):
    """A child was killed for memory that it was not allowed."""

    def __init__(self, needed: int, *, in_use: bool) -> None:
        super().__init__(needed)
        self.needed = needed
        self.in_use = in_use
        """It had taken that much without asking, so it may well need more."""


class Asking(NamedTuple):
    """A child that reports this waits until it may use that much memory in all."""

    bytes: int


class Returned(NamedTuple):
    """A child's last message."""

    result: Any


class ChildPool(Generic[Request, Result]):
    """Each request gets a new child, which calls `run(request, report)` in `module`.

    Only the fork server imports that module, and it calls the module's `preload()` first.
    """

    def __init__(self, module: str, role_name: str, log_level: str) -> None:
        self._arguments = (module, role_name, log_level)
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
        self,
        request: Request,
        report: Callable[[Any], None] = lambda _: None,
        allow: Callable[[int], bool] = lambda _: True,
    ) -> Result:
        """Raises `ChildDied`. A cancel kills the child, and waits until it is dead.

        `allow` hears what memory the child asks for or uses. If it refuses, that is `Overdrawn`.
        """
        try:
            return await self._run(request, report, allow)
        except (OSError, asyncio.IncompleteReadError, SetupError) as error:
            raise ChildDied from error

    async def _start(self) -> None:
        control, theirs = socket.socketpair()
        with theirs:
            process = await asyncio.create_subprocess_exec(
                # -P: nothing in the working folder can stand in for a module.
                *(sys.executable, "-P", "-m", "processors.executor.fork_server"),
                *(str(theirs.fileno()), *self._arguments),
                stdin=asyncio.subprocess.DEVNULL,
                stdout=asyncio.subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=os.environ | CHILD_ENVIRONMENT,
            )
        self._server = process, control
        control.setblocking(False)
        if not await asyncio.get_running_loop().sock_recv(control, 1):
            raise SetupError("The media libraries did not load. The lines above say why.")

    async def _run(
        self, request: Request, report: Callable[[Any], None], allow: Callable[[int], bool]
    ) -> Result:
        control = await self.warm()
        ours, theirs = socket.socketpair()
        with theirs:
            reader, writer = await asyncio.open_unix_connection(sock=ours)
            socket.send_fds(control, [b"!"], [theirs.fileno()])
        pid = watch = None
        try:
            # A child gets no work until we know how to kill it.
            pid = await _receive(reader)
            writer.write(framed(request))
            watch = asyncio.create_task(_watch(pid, allow))
            while not isinstance(message := await _receive(reader), Returned):
                if not isinstance(message, Asking):
                    report(message)
                elif allow(message.bytes):
                    writer.write(b"!")
                else:
                    raise Overdrawn(message.bytes, in_use=False)
            pid = None
            result: Result = message.result
            return result
        except ChildDied:
            pid = None
            if watch and watch.done() and (used := watch.result()):
                raise Overdrawn(used, in_use=True) from None
            raise
        finally:
            if watch:
                watch.cancel()
            if pid and not reader.at_eof():
                with suppress(OSError):
                    os.kill(pid, signal.SIGKILL)
                    await asyncio.wait_for(reader.read(), _DYING_SECONDS)
            writer.close()


async def _watch(pid: int, allow: Callable[[int], bool]) -> int | None:
    """The memory for which it killed the child. An rlimit would count what is never touched."""
    await asyncio.sleep(_WATCH_SECONDS)
    with suppress(psutil.Error):
        child = psutil.Process(pid)
        while allow(used := child.memory_info().rss):  # noqa: ASYNC110
            await asyncio.sleep(_WATCH_SECONDS)
        child.kill()
        return int(used)
    return None


def framed(message: object) -> bytes:
    content = pickle.dumps(message)
    return len(content).to_bytes(LENGTH_BYTES) + content


async def _receive(reader: asyncio.StreamReader) -> Any:
    length = int.from_bytes(await reader.readexactly(LENGTH_BYTES))
    message = pickle.loads(await reader.readexactly(length))
    if isinstance(message, ChildDied):
        raise message
    return message
