"""A write is answered only once it can be read back."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import TypeVar

from onetake.api.problems import Problem
from onetake.api.services import Services
from processors.index.reader import IndexUnavailable

T = TypeVar("T")

_FIRST_PAUSE_SECONDS = 0.01
_LAST_PAUSE_SECONDS = 0.25


@asynccontextmanager
async def confirming(api: Services) -> AsyncIterator[float]:
    """Bounds a write and the wait for it. Yields the part of that time which Kafka may take."""
    seconds = api.settings.api.confirm_seconds
    try:
        async with asyncio.timeout(seconds):
            yield seconds / 2
    except TimeoutError:
        detail = "We cannot tell yet whether that was recorded. Send the same request again."
        raise Problem(503, "unconfirmed", detail) from None


async def confirmed(api: Services, read: Callable[[], Awaitable[T | None]]) -> T:
    """Ask until the answer is something true."""
    pause = _FIRST_PAUSE_SECONDS
    async with confirming(api):
        while True:
            await asyncio.sleep(pause)
            with suppress(IndexUnavailable):
                if found := await read():
                    return found
            pause = min(1.5 * pause, _LAST_PAUSE_SECONDS)
