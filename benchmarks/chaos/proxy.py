"""A TCP proxy in front of each broker: `python -m benchmarks.chaos.proxy LISTEN:TARGET ...`.

SIGUSR1 cuts every connection. SIGUSR2 turns a delay on and off.
"""

import asyncio
import signal
import sys
from collections.abc import Callable
from functools import partial

import uvloop

LOOPBACK = "127.0.0.1"
DELAY_SECONDS = 0.4


class Proxy:
    def __init__(self) -> None:
        self.transports: set[asyncio.Transport] = set()
        self.delayed = False
        self.closed = False

    def cut(self) -> None:
        for transport in list(self.transports):
            transport.abort()

    def close(self) -> None:
        """Also hangs up on every new connection, before anything has passed."""
        self.closed = True
        self.cut()

    def open(self) -> None:
        self.closed = False

    def toggle_delay(self) -> None:
        self.delayed = not self.delayed

    async def listen(self, port: int, target: Callable[[], int]) -> asyncio.Server:
        loop = asyncio.get_running_loop()
        return await loop.create_server(partial(_Near, self, target), LOOPBACK, port, backlog=1024)


class _End(asyncio.Protocol):
    """Passes what it reads to the other end. Streams would cost a task's turn for every read."""

    def __init__(self, proxy: Proxy, other: "_End | None" = None) -> None:
        self.proxy = proxy
        self.other = other
        self.transport: asyncio.Transport
        self._held = b""

    def connection_made(self, transport: asyncio.Transport) -> None:
        self.transport = transport
        self.proxy.transports.add(transport)

    def data_received(self, data: bytes) -> None:
        if self.other and not (self._held or self.proxy.delayed or self.proxy.closed):
            self.other.write(data)
            return
        if self.other and not self._held:
            asyncio.get_running_loop().call_later(DELAY_SECONDS, self.pass_held)
        self._held += data

    def pass_held(self) -> None:
        held, self._held = self._held, b""
        self.other.write(held)
        if self.transport.is_closing():
            self.other.transport.close()

    def write(self, data: bytes) -> None:
        if self.proxy.closed:
            self.transport.abort()
        elif not self.transport.is_closing():
            self.transport.write(data)

    def connection_lost(self, error: Exception | None) -> None:
        self.proxy.transports.discard(self.transport)
        if self.other and not self._held:
            self.other.transport.close()


class _Near(_End):
    """The client's end, which holds what it reads until the server's end is connected."""

    def __init__(self, proxy: Proxy, target: Callable[[], int]) -> None:
        super().__init__(proxy)
        self._target = target

    def connection_made(self, transport: asyncio.Transport) -> None:
        super().connection_made(transport)
        self._connecting = asyncio.create_task(self._connect())

    async def _connect(self) -> None:
        far, loop = partial(_End, self.proxy, self), asyncio.get_running_loop()
        try:
            _, self.other = await loop.create_connection(far, LOOPBACK, self._target())
        except OSError:
            self.transport.close()
        else:
            self.pass_held()


async def main(routes: list[str]) -> None:
    proxy, loop = Proxy(), asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGUSR1, proxy.cut)
    loop.add_signal_handler(signal.SIGUSR2, proxy.toggle_delay)
    pairs = (route.split(":") for route in routes)
    servers = [await proxy.listen(int(front), partial(int, back)) for front, back in pairs]
    await asyncio.gather(*(server.serve_forever() for server in servers))


if __name__ == "__main__":
    uvloop.run(main(sys.argv[1:]))
