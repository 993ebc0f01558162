"""Takes a fleet from release 0.1.0 to today's code, by the steps of docs/production.md."""

import asyncio
import itertools
from collections.abc import Callable
from typing import Any

from benchmarks.chaos.fleet import Fleet, Member
from tests.support.machine import ONETAKE

_HAND_SECONDS = 3
"""After each step, as a person would take, so that every mixture of releases meets traffic."""


class Upgrade:
    def __init__(self, fleet: Fleet, announce: Callable[[str], None]) -> None:
        self._fleet = fleet
        self._announce = announce

    async def run(self) -> None:
        await self._step("onetake topics")
        self._fleet.deployment.program = ONETAKE
        (await asyncio.to_thread(self._fleet.deployment.cli, "topics")).check_returncode()

        await self._step("stop library")
        libraries = await self._stop("library")
        await self._restart_one_at_a_time("index")
        await self._switch_at_once("api")
        await self._restart_one_at_a_time("slo", "webhooks", "providers")
        await self._step("stop table")
        tables = await self._stop("table")
        await self._step("stop worker")
        workers = await self._stop("worker")
        await self._step("start table and worker")
        await self._start([*tables, *workers])
        await self._step("start library")
        await self._start(libraries)

    async def configure(self, changes: dict[str, Any]) -> None:
        """Only now does the configuration ask for anything new."""
        self._fleet.deployment.configure(changes)
        await self._restart_one_at_a_time("table")
        await self._restart_one_at_a_time("api", "webhooks")

    async def _step(self, what: str) -> None:
        await asyncio.sleep(_HAND_SECONDS)
        self._announce(f"upgrade: {what}")

    async def _restart_one_at_a_time(self, *roles: str) -> None:
        """One of each role, that is."""
        for turn in itertools.zip_longest(*map(self._fleet.of, roles)):
            members = list(filter(None, turn))
            await self._step(f"restart {', '.join(member.role for member in members)}")
            await asyncio.gather(*map(self._fleet.stop, members))
            await self._start(members)

    async def _switch_at_once(self, role: str) -> None:
        """As a load balancer would: the new processes get no request until all are ready."""
        await self._step(f"switch {role}")
        old = self._fleet.of(role)
        self._fleet.on_release.discard(role)
        new = [self._fleet.launch(role) for _ in old]
        for member in new:
            member.doomed = True
        for member in new:
            while not await asyncio.to_thread(member.answers, "/ready"):  # noqa: ASYNC110
                await asyncio.sleep(0.25)
        for member in (*old, *new):
            member.doomed = member in old
        await asyncio.gather(*map(self._fleet.stop, old))

    async def _stop(self, role: str) -> list[Member]:
        members = self._fleet.of(role)
        await asyncio.gather(*map(self._fleet.stop, members))
        return members

    async def _start(self, replaced: list[Member]) -> None:
        for member in replaced:
            self._fleet.on_release.discard(member.role)
            self._fleet.launch(member.role)
        await self._fleet.all_ready(*(member.role for member in replaced))
