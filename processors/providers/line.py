"""The connections to one provider. Nothing here follows a redirect or repeats a POST."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from urllib.request import getproxies

import aiohttp
from yarl import URL

from processors.providers.calls import CallFailed, Reply, Request, Result

MAX_REPLY_BYTES = 16 * 2**20


class Line:
    """Use as `async with contextlib.aclosing(Line(...))`."""

    def __init__(self, timeout_seconds: float) -> None:
        # Connecting has the shorter limit, as running out of that one proves nothing was sent.
        connect = timeout_seconds / 2
        self._call = aiohttp.ClientTimeout(timeout_seconds, connect, ceil_threshold=float("inf"))
        self._stream = aiohttp.ClientTimeout(connect=connect, sock_read=timeout_seconds)
        self._kept = _session(force_close=False)
        self._fresh = _session(force_close=True)

    async def send(self, request: Request) -> Reply:
        # A kept connection may have been closed at the far end, which would leave a submit's
        # outcome unknown for no reason.
        session = self._fresh if request.method == "POST" else self._kept
        with _outcome():
            async with session.request(
                request.method,
                URL(request.url, encoded=True),
                headers=request.headers,
                data=request.body,
                allow_redirects=False,
                timeout=self._call,
            ) as response:
                body = bytearray()
                async for chunk in response.content.iter_any():
                    body += chunk
                    if len(body) > MAX_REPLY_BYTES:
                        raise CallFailed(Result.UNREADABLE)
                return Reply(response.status, response.headers, bytes(body))

    @asynccontextmanager
    async def fetch(
        self, url: URL, headers: dict[str, str]
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """For a file, which may take any time as long as it keeps coming."""
        with _outcome():
            async with self._kept.get(
                url, headers=headers, allow_redirects=False, timeout=self._stream
            ) as response:
                yield response

    async def aclose(self) -> None:
        await self._kept.close()
        await self._fresh.close()


def _session(*, force_close: bool) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, force_close=force_close),
        cookie_jar=aiohttp.DummyCookieJar(),
        headers={"User-Agent": "onetake"},
        # Looking for a proxy costs a trip to a thread in every call.
        trust_env=bool(getproxies()),
    )


@contextmanager
def _outcome() -> Iterator[None]:
    try:
        yield
    except (
        aiohttp.ClientConnectorError,
        aiohttp.ClientHttpProxyError,
        aiohttp.ConnectionTimeoutError,
    ):
        raise CallFailed(Result.UNREACHABLE) from None
    except TimeoutError:
        raise CallFailed(Result.TIMEOUT) from None
    except aiohttp.ClientError:
        raise CallFailed(Result.ERROR) from None
