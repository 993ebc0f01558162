"""Waiting that ends as soon as there is something to do."""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress


async def until_set(event: asyncio.Event, most_seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(most_seconds):
            await event.wait()


async def until_first_ends(*work: Awaitable[object]) -> None:
    """Then the others are cancelled and waited for. If it failed, so does this."""
    tasks = [asyncio.ensure_future(each) for each in work]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in done:
        task.result()
