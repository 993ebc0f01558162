"""Waiting that ends as soon as there is something to do."""

import asyncio
from contextlib import suppress


async def until_set(event: asyncio.Event, most_seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(most_seconds):
            await event.wait()
