"""A TCP proxy in front of each broker: `python -m benchmarks.chaos.proxy LISTEN:TARGET ...`.

SIGUSR1 cuts every connection. SIGUSR2 turns a delay on and off.
"""

import asyncio
import contextlib
import signal
import sys

import uvloop

LOOPBACK = "127.0.0.1"
DELAY_SECONDS = 0.4


class Proxy:
    def __init__(self) -> None:
        self._writers: set[asyncio.StreamWriter] = set()
        self._delayed = False

    def cut(self) -> None:
        for writer in self._writers:
            writer.transport.abort()

    def toggle_delay(self) -> None:
        self._delayed = not self._delayed

    async def listen(self, port: int, target: int) -> None:
        async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            with contextlib.closing(writer), contextlib.suppress(OSError):
                far_reader, far_writer = await asyncio.open_connection(LOOPBACK, target)
                await asyncio.gather(self._copy(reader, far_writer), self._copy(far_reader, writer))

        server = await asyncio.start_server(relay, LOOPBACK, port, backlog=1024)
        await server.serve_forever()

    async def _copy(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._writers.add(writer)
        with contextlib.closing(writer), contextlib.suppress(OSError, RuntimeError):
            while data := await reader.read(2**20):
                if self._delayed:
                    await asyncio.sleep(DELAY_SECONDS)
                writer.write(data)
                await writer.drain()
        self._writers.discard(writer)


async def main(routes: list[str]) -> None:
    proxy, loop = Proxy(), asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGUSR1, proxy.cut)
    loop.add_signal_handler(signal.SIGUSR2, proxy.toggle_delay)
    await asyncio.gather(*(proxy.listen(*map(int, route.split(":"))) for route in routes))


if __name__ == "__main__":
    uvloop.run(main(sys.argv[1:]))
