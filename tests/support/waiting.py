"""Waiting for a condition, with time enough for a busy machine."""

import asyncio
import inspect
import time

PATIENCE_SECONDS = 90


def wait_for(condition, what=None, timeout=PATIENCE_SECONDS):
    """Call `condition` until it gives something true, and return that."""
    for pause in _pauses(condition, what, timeout):
        if result := condition():
            return result
        time.sleep(pause)
    return None


async def async_wait_for(condition, what=None, timeout=PATIENCE_SECONDS):
    """The same without blocking the test's event loop. The condition may be async."""
    for pause in _pauses(condition, what, timeout):
        result = condition()
        if result := await result if inspect.isawaitable(result) else result:
            return result
        await asyncio.sleep(pause)
    return None


def _pauses(condition, what, timeout):
    deadline = time.monotonic() + timeout
    pause = 0.02
    while time.monotonic() < deadline:
        yield pause
        pause = min(1.3 * pause, 0.25)
    raise AssertionError(f"waited {timeout} s for {what or condition}")
