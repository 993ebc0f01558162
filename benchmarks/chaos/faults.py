"""Each fault strikes, lasts as long as it must, and is repaired."""

import asyncio
import random
import signal
import time
from collections import defaultdict
from collections.abc import Callable, Sequence

from benchmarks.chaos import scripts
from benchmarks.chaos.api_user import ApiUser
from benchmarks.chaos.cluster import Cluster
from benchmarks.chaos.disk import SmallDisk
from benchmarks.chaos.evidence import FullDisk, now
from benchmarks.chaos.fleet import Fleet, Member, wrong_clock
from benchmarks.chaos.jobs import Mix
from benchmarks.chaos.pullers import Puller, Pullers
from benchmarks.chaos.traffic import Traffic, until
from tests.support.reshaping import add_partitions

KINDS = {
    "kill": 24,
    "freeze": 12,
    "terminate": 14,
    "join_and_leave": 7,
    "kill_every_table": 4,
    "kill_broker": 8,
    "cut_connections": 7,
    "delay_connections": 5,
    "delete_index": 3,
    "wrong_clock": 7,
    "overload": 4,
    "full_disk": 3,
    "add_partitions": 2,
    "kill_puller": 3,
    "freeze_puller": 3,
    "cut_off_puller": 3,
    "kill_every_api": 3,
}
"""With each one's share of a long run."""

_INPUTS = ("uploads", "status", "cancels")
_INDEX_USERS = ("index", "api", "library", "webhooks")
_WRONG_CLOCK_SECONDS = 20
_FLOOD_JOBS = 200
_LEAST_FLOOD_DEADLINE = 1.5
_MOST_FIRST_DEADLINE = 15
"""The preview that is timed may have waited for a worker to start."""
_RECOVERY_SECONDS = 5
_CALM_SECONDS = 10
_ROLE_WEIGHTS = {"table": 10, "worker": 3, "providers": 3, "index": 2, "library": 2, "webhooks": 2}


class Faults:
    def __init__(
        self,
        cluster: Cluster,
        fleet: Fleet,
        traffic: Traffic,
        mix: Mix,
        disk: SmallDisk,
        api: ApiUser,
        pullers: Pullers,
        seed: int,
    ) -> None:
        self._cluster = cluster
        self._fleet = fleet
        self._traffic = traffic
        self._mix = mix
        self._disk = disk
        self._api = api
        self._pullers = pullers
        self._dice = random.Random(f"faults {seed}")
        self.takeovers: defaultdict[str, list[float]] = defaultdict(list)
        """By signal, the longest that a job waited for its start while a table was replaced."""
        self.floods: list[list[str]] = []
        self.full_disks: list[FullDisk] = []
        self.api_outages: list[tuple[int, int]] = []

    def draw(self, count: int) -> list[tuple[str, str]]:
        """Every kind once, and more in their shares. Each has a role, which some kinds ignore."""
        deck = [kind for kind, share in KINDS.items() for _ in range(share)]
        roles = sorted({member.role for member in self._fleet.of()})
        weights = [_ROLE_WEIGHTS.get(role, 1) for role in roles]
        more = self._dice.sample(deck * -(-count // len(deck)), max(0, count - len(KINDS)))
        kinds = self._dice.sample([*KINDS, *more], count)
        return list(zip(kinds, self._dice.choices(roles, weights, k=count), strict=True))

    async def strike(self, kind: str, role: str) -> None:
        await getattr(self, f"_{kind}")(role)
        await self._flowing_since(time.time())
        # Other roles, and a restarted broker, may still be recovering when the next fault comes.
        await self._fleet.all_ready("table")

    async def repair(self, roles: Sequence[str]) -> None:
        """Also what a fault that was broken off has left."""
        for broker in self._cluster.brokers:
            if not broker.child.running:
                await asyncio.to_thread(broker.launch)
        self._fleet.fill_up(roles)
        await self.brokers_up()

    async def longest_wait_with_no_fault(self) -> float:
        """The part of a takeover that is only the machine being busy."""
        await self.brokers_up()
        await asyncio.sleep(_RECOVERY_SECONDS)
        self._traffic.longest_wait = 0
        await asyncio.sleep(_CALM_SECONDS)
        return self._traffic.longest_wait

    async def brokers_up(self) -> None:
        for broker in self._cluster.brokers:
            await asyncio.to_thread(broker.wait_started)

    async def _flowing_since(self, moment: float) -> None:
        partitions = range(self._fleet.deployment.settings.kafka.partitions)
        while any(self._traffic.started_at.get(each, 0) < moment for each in partitions):  # noqa: ASYNC110
            await asyncio.sleep(0.01)

    def _victim(self, role: str) -> Member:
        victim = self._dice.choice(self._fleet.of(role))
        victim.doomed = True
        return victim

    async def _end(self, role: str, how: signal.Signals) -> None:
        victim, self._traffic.longest_wait = self._victim(role), 0
        victim.send(how)
        await asyncio.to_thread(victim.reap, 30)
        if role == "table":
            await self._flowing_since(time.time())
            self.takeovers[how.name].append(self._traffic.longest_wait)

    async def _kill(self, role: str) -> None:
        await self._end(role, signal.SIGKILL)
        self._fleet.launch(role)

    async def _terminate(self, role: str) -> None:
        await self._end(role, signal.SIGTERM)
        self._fleet.launch(role)

    async def _freeze(self, role: str) -> None:
        victim = self._dice.choice(self._fleet.of(role))
        victim.freeze()
        session = self._fleet.deployment.settings.kafka.session_timeout_seconds
        try:
            await asyncio.sleep(session + self._dice.uniform(2, 5))
        finally:
            victim.thaw()

    async def _join_and_leave(self, role: str) -> None:
        if role == "index":
            await self._terminate(role)  # SQLite allows only one.
            return
        self._fleet.launch(role)
        await asyncio.sleep(self._dice.uniform(2, 6))
        await asyncio.to_thread(self._victim(role).stop, 30)

    async def _wrong_clock(self, role: str) -> None:
        """The process stays until some later fault ends it, unless it opens the index.

        SQLite's clock is that of its one machine. While its users disagree on the time, which no
        machine would let them, they take the index for stale and refuse every account's token.
        """
        await self._fleet.stop(self._victim(role))
        member = self._fleet.launch(role, wrong_clock(self._dice.choice(("+3h", "-3h", "+40d"))))
        if role in _INDEX_USERS:
            await asyncio.sleep(_WRONG_CLOCK_SECONDS)
            await self._fleet.stop(member)
            self._fleet.launch(role)

    async def _kill_every_table(self, _: str) -> None:
        """With nobody to take over, many deadlines pass unseen."""
        tables = self._fleet.of("table")
        for member in tables:
            member.doomed = True
            member.reap()
        await asyncio.sleep(self._dice.uniform(3, 8))
        for _member in tables:
            self._fleet.launch("table")

    async def _kill_every_api(self, _: str) -> None:
        """For longer than a lease, under a worker that has a job."""
        async with self._pullers.holding():
            members = self._fleet.of("api")
            for member in members:
                member.doomed = True
                member.reap()
            since = now()
            await asyncio.sleep(self._mix.workflows["pulled"]["heartbeat_seconds"])
            self.api_outages.append((since, now()))
            for _member in members:
                self._fleet.launch("api")
            await self._fleet.all_ready("api")

    async def _silence_a_holder(
        self, strike: Callable[[Puller], object], repair: Callable[[Puller], object]
    ) -> None:
        """Until another has its job. If its program lives, it comes back with a second result."""
        async with self._pullers.holding() as job:
            attempt, name = max(job.holders.items())
            strike(puller := self._pullers.named[name])
            job.let_go(attempt)
            try:
                await job.wait_for_attempt(attempt + 1)
            finally:
                repair(puller)

    async def _kill_puller(self, _: str) -> None:
        await self._silence_a_holder(lambda puller: puller.child.reap(), Puller.launch)

    async def _freeze_puller(self, _: str) -> None:
        await self._silence_a_holder(
            lambda puller: puller.child.send(signal.SIGSTOP),
            lambda puller: puller.child.send(signal.SIGCONT),
        )

    async def _cut_off_puller(self, _: str) -> None:
        await self._silence_a_holder(
            lambda puller: puller.proxy.close(), lambda puller: puller.proxy.open()
        )

    async def _kill_broker(self, _: str) -> None:
        await self.brokers_up()
        broker = self._dice.choice(self._cluster.brokers)
        broker.kill()
        await self._flowing_since(time.time())
        await asyncio.to_thread(broker.launch)

    async def _cut_connections(self, _: str) -> None:
        for _cut in range(self._dice.randint(1, 6)):
            self._cluster.proxy.send(signal.SIGUSR1)
            await asyncio.sleep(self._dice.uniform(0.1, 1))

    async def _delay_connections(self, _: str) -> None:
        self._cluster.proxy.send(signal.SIGUSR2)
        try:
            await asyncio.sleep(self._dice.uniform(4, 8))
        finally:
            self._cluster.proxy.send(signal.SIGUSR2)

    async def _delete_index(self, _: str) -> None:
        for file in self._fleet.deployment.settings.data_dir.glob("index.sqlite*"):
            file.unlink(missing_ok=True)
        await asyncio.sleep(1)

    async def _overload(self, _: str) -> None:
        """Until the workers fall a whole deadline behind, and still finish some of what follows.

        What is too much, and what is too short, depends on the machine. So the deadline adapts.
        """
        await self._fleet.all_ready("worker")
        await self._traffic.see_through(alone := f"alone-{len(self.floods)}", **self._mix.preview())
        took = self._traffic.endings[alone]["seconds_since_upload"]
        deadline = round(min(max(3 * took, _LEAST_FLOOD_DEADLINE), _MOST_FIRST_DEADLINE), 1)
        while True:
            endings = await self._flood(deadline)
            if not any(each["to"] == "succeeded" for each in endings[len(endings) // 2 :]):
                deadline *= 2
            elif not any(each["from"] == "queued" and each["code"] for each in endings):
                deadline = round(0.6 * deadline, 1)
            else:
                return

    async def _flood(self, deadline: float) -> list[dict]:
        """Previews at an even rate, for twice their deadline."""
        jobs = [f"flood-{len(self.floods)}-{number}" for number in range(_FLOOD_JOBS)]
        self.floods.append(jobs)
        for number, job_id in enumerate(jobs):
            script = scripts.plain(job_id, deadline, **self._mix.preview())
            self._traffic.begin(job_id, script, after=2 * deadline * number / len(jobs))
        endings = self._traffic.endings
        await until(lambda: all(job_id in endings for job_id in jobs))
        return [endings[job_id] for job_id in jobs]

    async def _full_disk(self, _: str) -> None:
        """Until an upload and a render have met it."""
        since = now()
        with self._disk.filled():
            answer, _ending = await asyncio.gather(
                self._api.insist("POST", "/v1/sources", content=self._mix.video),
                self._traffic.see_through(f"full-{len(self.full_disks)}", **self._mix.preview()),
            )
        self.full_disks.append(FullDisk(since, now(), answer.status_code))

    async def _add_partitions(self, _: str) -> None:
        """The producers then place most keys in another partition than their job's."""
        traffic = self._traffic
        await self.brokers_up()
        total = traffic.partitions["uploads"] + 1
        await add_partitions(self._fleet.deployment, total, *_INPUTS)
        traffic.partitions |= dict.fromkeys(_INPUTS, total)
        await until(
            lambda: {("uploads", total - 1, 0), ("status", total - 1, 0)} <= traffic.acknowledged
        )
