"""Holds the traffic to what the machine can do, and says how the run is going."""

import asyncio
import contextlib
import os
import re
import time
from collections import Counter
from collections.abc import Callable, Iterator

import httpx
import psutil

from benchmarks.chaos.cluster import Cluster
from benchmarks.chaos.fleet import Fleet
from benchmarks.chaos.traffic import Traffic
from benchmarks.harness import cpu_seconds

_LAG = re.compile(r"^onetake_role_lag_records\S* (\S+)$", re.MULTILINE)
_LOOK_SECONDS = 3
_PROGRESS_SECONDS = 30


class Watch:
    def __init__(self, cluster: Cluster, fleet: Fleet, traffic: Traffic) -> None:
        self._cluster = cluster
        self._fleet = fleet
        self._traffic = traffic
        self._lags: Counter[str] = Counter()
        self._cpu_seen: dict[int, float] = {}
        self._began = time.monotonic()
        self._doing, self._since = "starting", self._began

    def now(self, doing: str) -> None:
        if doing != self._doing:
            self._doing, self._since = doing, time.monotonic()

    async def keep_pace(self, most_lag: int) -> None:
        """A process that does not answer slows nothing, so each fault still meets a backlog."""

        async def lag_of(url: str) -> int:
            try:
                page = await http.get(f"{url}/metrics")
            except httpx.TransportError:
                return 0
            return round(sum(map(float, _LAG.findall(page.text))))

        async with httpx.AsyncClient(trust_env=False, timeout=_LOOK_SECONDS) as http:
            while True:
                members = self._fleet.of()
                lags = await asyncio.gather(*(lag_of(member.url) for member in members))
                self._lags = Counter()
                for member, lag in zip(members, lags, strict=True):
                    self._lags[member.role] += lag
                self._traffic.held_back = any(lag > most_lag for lag in self._lags.values())
                await asyncio.sleep(_LOOK_SECONDS)

    async def show_progress(self, say: Callable[[str], None]) -> None:
        traffic = self._traffic
        self._cpu_since_last()
        while True:
            jobs = traffic.jobs
            await asyncio.sleep(_PROGRESS_SECONDS)
            now, cpu = time.monotonic(), self._cpu_since_last()
            behind = ", ".join(f"{role} {lag:,}" for role, lag in (+self._lags).most_common(3))
            busy = (f"{name} {each / _PROGRESS_SECONDS:.0%}" for name, each in cpu.most_common())
            say(
                f"[{(now - self._began) / 60:5.1f} min] {traffic.jobs:,} jobs,"
                f" {(traffic.jobs - jobs) / _PROGRESS_SECONDS:.0f} a second"
                f"{', held back' * traffic.held_back}."
                f" For {now - self._since:.0f} s: {self._doing}. Behind: {behind or 'none'}\n"
                f"{'':11} CPU {cpu.total() / _PROGRESS_SECONDS:.0%}: {', '.join(busy)}"
            )

    def _cpu_since_last(self) -> Counter[str]:
        """In seconds, by what the process is. One that has ended since is left out."""
        used: Counter[str] = Counter()
        for name, pid in self._processes():
            with contextlib.suppress(psutil.Error):
                # Only a worker does its work in children, and listing them is costly.
                if name == "worker":
                    total = cpu_seconds([pid])
                else:
                    total = sum(psutil.Process(pid).cpu_times()[:2])
                used[name] += total - self._cpu_seen.get(pid, 0)
                self._cpu_seen[pid] = total
        return +used

    def _processes(self) -> Iterator[tuple[str, int]]:
        yield "harness", os.getpid()
        if self._cluster.proxy:
            yield "proxy", self._cluster.proxy.pid
        yield from (("Kafka", each.child.pid) for each in self._cluster.brokers if each.child)
        yield from ((member.role, member.pid) for member in self._fleet.of())
