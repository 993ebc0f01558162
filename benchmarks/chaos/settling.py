"""Waits for the system to finish its work, once the traffic has stopped."""

import asyncio
import re
import time
from collections.abc import Callable

import httpx

from benchmarks.chaos.evidence import awaits_a_lease
from benchmarks.chaos.fleet import Fleet, Member
from benchmarks.chaos.traffic import Traffic

_QUIET_SECONDS = 3
_BUSY = re.compile(
    r"^onetake_(?:jobs|role_lag_records|webhook_backlog|webhook_pending)\b\S* (?!0\.0$)",
    re.MULTILINE,
)


async def settle(
    fleet: Fleet, traffic: Traffic, errands: list[asyncio.Task], show: Callable[[str], None]
) -> None:
    """Until no job is open, no role lags, nothing is sent, and that has been so for a while."""

    async def work_of(member: Member) -> str | None:
        try:
            busy = _BUSY.search((await http.get(f"{member.url}/metrics")).text)
        except httpx.TransportError:
            return f"{member.role}, which does not answer"
        return busy and f"{member.role}, {busy[0].strip()}"

    async def awaited() -> str | None:
        if errand := next((each for each in errands if not each.done()), None):
            return errand.get_name().lower()
        for member in fleet.of():
            if work := await work_of(member):
                return work
        if fleet.of("index") and awaits_a_lease(fleet.index_file):
            return "a lease"
        return "the traffic" if traffic.unsent or sent < len(traffic.acknowledged) else None

    quiet_since, sent = time.monotonic(), 0
    async with httpx.AsyncClient(trust_env=False, timeout=30) as http:
        while time.monotonic() - quiet_since < _QUIET_SECONDS:
            await fleet.all_ready()
            if what := await awaited():
                show(f"settling, and waiting for {what}")
                quiet_since, sent = time.monotonic(), len(traffic.acknowledged)
            await asyncio.sleep(0.5)
