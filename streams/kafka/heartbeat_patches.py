"""Fewer heartbeats from a group's only member. `patches` applies these.

They are frequent so that a member soon hears that another has gone. One that is alone has nobody
to take over from, and only keeps a newcomer waiting a moment longer while it goes on serving.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Any
from weakref import WeakKeyDictionary

_SETTLING_SECONDS = 30
"""Processes that were started together have all joined by then."""
_BEATS_PER_SESSION = 3

_alone_since: WeakKeyDictionary[Any, dict[tuple[str, int], float]] = WeakKeyDictionary()
"""For each coordinator, by member id and generation."""


def noting_members(assign: Callable[..., Awaitable[Any]]) -> Callable[..., Awaitable[Any]]:
    """Only the leader assigns and is told of the members, but a member that is alone leads."""

    def noting(coordinator: Any, joined: Any) -> Awaitable[Any]:
        if len(joined.members) == 1:
            _alone_since[coordinator] = {(joined.member_id, joined.generation_id): time.monotonic()}
        return assign(coordinator, joined)

    return noting


def slower_when_alone(beat: Callable[..., Awaitable[bool]]) -> Callable[..., Awaitable[bool]]:
    async def beating(coordinator: Any) -> bool:
        membership = coordinator.member_id, coordinator.generation
        since = _alone_since.get(coordinator, {}).get(membership)
        if since is not None and time.monotonic() - since > _SETTLING_SECONDS:
            # aiokafka takes this time off its own pause.
            await asyncio.sleep(coordinator._session_timeout_ms / 1000 / _BEATS_PER_SESSION)
        return await beat(coordinator)

    return beating
