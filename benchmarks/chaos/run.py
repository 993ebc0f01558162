"""One run: start everything, strike the faults under traffic, let it settle, collect evidence."""

import asyncio
import contextlib
import json
import shutil
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from http import HTTPStatus

from benchmarks.chaos.api_user import ApiUser
from benchmarks.chaos.cluster import Cluster
from benchmarks.chaos.curator import Curator
from benchmarks.chaos.deleter import Deleter
from benchmarks.chaos.disk import SmallDisk
from benchmarks.chaos.evidence import Evidence, now, read_index, read_topics
from benchmarks.chaos.faults import Faults
from benchmarks.chaos.fleet import Fleet
from benchmarks.chaos.jobs import RELEASE_WORKFLOWS, Mix
from benchmarks.chaos.legacy import Legacy
from benchmarks.chaos.pullers import Pullers
from benchmarks.chaos.settling import settle
from benchmarks.chaos.traffic import Traffic, until
from benchmarks.chaos.troubles import Troubles
from benchmarks.chaos.upgrade import Upgrade
from benchmarks.chaos.watch import Watch
from benchmarks.release import released
from tests.providers.stand_ins import Replicate
from tests.support import Deployment
from tests.support.machine import ONETAKE
from tests.webhooks.receiver import SECRET, Receiver

PARTITIONS = 4
EVERY_ROLE_TWICE = (
    "table",
    "worker",
    "providers",
    "library",
    "slo",
    "webhooks",
    "api",
) * 2 + ("index",)
"""But for `index`, since SQLite allows only one."""

LEAN = ("table", *dict.fromkeys(EVERY_ROLE_TWICE))

HOOKED = ["landing_page", "generated", "gated", "chain"]

_HOOK = "receiver"
_TAKEN = HTTPStatus.NO_CONTENT
_FAULTS_BETWEEN_PAUSES = 20
_PATIENCE_SECONDS = 900
"""For one fault, or for settling. Either may have to wait while the whole index is rebuilt."""
_LINK_SECONDS = 100 * 86_400
"""Outlasts the run on any clock, since an expired link would tell nothing of its deletion."""
_SHARE_ON_RELEASE = 0.2
_JOBS_FOR_EACH_EARLY_ASSET = 20_000


@dataclass
class Plan:
    seed: int
    jobs: int
    """At least: traffic goes on until the last fault is over."""
    rate: float
    faults: int | Sequence[tuple[str, str]]
    """How many to draw, or each one's kind and role."""
    meanwhile: Sequence[str] = ()
    """Kinds that need no role, struck in turn beside the others."""
    pipelines: int = 0
    """How many of the jobs are pipelines. Their retries come on top."""
    most_lag: int | None = None
    """In records, for any role. Past it, the traffic slows to a twentieth."""
    from_release: bool = False
    """A fifth of the jobs go to 0.1.0. The faults begin once it has been upgraded."""
    deleter_pause: int = 3
    heartbeat: float = 6
    built_in_every: int = 400
    stream_every: int | None = None
    long_deadline: float = 60
    roles: Sequence[str] = EVERY_ROLE_TWICE
    module: str = "onetake"
    config: dict = field(default_factory=dict)


@dataclass
class Outcome:
    evidence: Evidence
    takeovers: dict[str, list[float]]
    crashes: list[str]
    settled: bool
    """Whether every job ended and every role caught up, once the traffic had stopped."""
    troubles: list[str]


@contextlib.asynccontextmanager
async def chaos(
    cluster: Cluster,
    plan: Plan,
    say: Callable[[str], None] = print,
    troubles: Troubles | None = None,
) -> AsyncIterator[Outcome]:
    """Yields the outcome with the roles ended, while the files that it names still exist."""
    async with contextlib.AsyncExitStack() as running:
        yield await _Run(cluster, plan, say, troubles or Troubles(say), running).play()


class _Run:
    def __init__(
        self,
        cluster: Cluster,
        plan: Plan,
        say: Callable[[str], None],
        troubles: Troubles,
        running: contextlib.AsyncExitStack,
    ) -> None:
        self.cluster, self.plan, self.say, self.troubles = cluster, plan, say, troubles
        self.disk = disk = running.enter_context(SmallDisk(plan.jobs))
        self.mix = mix = Mix(
            disk.storage,
            plan.seed,
            plan.built_in_every,
            plan.long_deadline,
            plan.heartbeat,
            plan.stream_every,
        )
        self.provider = running.enter_context(Replicate(mix.video, script_for=mix.provider_script))
        self.receiver = running.enter_context(Receiver())
        self.receiver.answers[_HOOK] = self._receive
        self.fleet = fleet = self._new_fleet(running)
        running.push_async_callback(fleet.aclose)
        running.push(lambda kind, *_: _keep_logs(fleet, say) if kind or troubles.noted else None)
        self.traffic = traffic = Traffic(fleet.deployment.settings.kafka, mix)
        self.api = api = running.enter_context(ApiUser(fleet))
        self.pullers = running.push_async_exit(Pullers(fleet, traffic))
        self.faults = Faults(cluster, fleet, traffic, mix, disk, api, self.pullers, plan.seed)
        self.curator = Curator(api, traffic, mix)
        self.deleter = Deleter(api, traffic, mix, disk, plan.seed)
        self.legacy = Legacy(api, traffic, mix)
        self.watch = Watch(cluster, fleet, traffic)
        self.group = asyncio.TaskGroup()
        self.errands: list[asyncio.Task] = []
        """Each ends by itself once the traffic has stopped."""

    def _new_fleet(self, running: contextlib.AsyncExitStack) -> Fleet:
        plan, hooked = self.plan, [each for each in HOOKED if each in RELEASE_WORKFLOWS]
        hook = self.receiver.endpoint(_HOOK, workflows=hooked, retry_seconds=1, max_retry_seconds=3)
        config = {
            "storage": {"url": self.disk.storage.as_uri()},
            "api": {"link_seconds": _LINK_SECONDS},
            "workflows": RELEASE_WORKFLOWS,
            "providers": {"studio": self.provider.settings(poll_interval_seconds=1)},
            "webhooks": {_HOOK: hook},
            **plan.config,
        }
        program = released() if plan.from_release else ONETAKE
        deployment = Deployment(self.cluster.direct, config, partitions=PARTITIONS, program=program)
        env = {"ONETAKE_KAFKA__BOOTSTRAP_SERVERS": self.cluster.proxied, "HOOK_SECRET": SECRET}
        fleet = Fleet(running.enter_context(deployment), plan.module, self.provider.env | env)
        if plan.from_release:
            # The harder case: 0.1.0 then signs its links with the operator's token.
            del deployment.config["api"]["signing_key"]
            deployment.configure({"early_event_seconds": 2 * _PATIENCE_SECONDS})
            fleet.begin_on_release(plan.roles)
        else:
            deployment.configure(self._new_features)
        deployment.configure({"storage": {"reserve_bytes": self.disk.reserve_bytes}})
        return fleet

    @property
    def _new_features(self) -> dict:
        return {"workflows": self.mix.workflows, "webhooks": {_HOOK: {"workflows": HOOKED}}}

    async def play(self) -> Outcome:
        plan, traffic, watch, phase = self.plan, self.traffic, self.watch, self.troubles.phase
        self.fleet.fill_up(plan.roles)
        await asyncio.wait_for(self.fleet.all_ready(), _PATIENCE_SECONDS)
        async with self.group:
            endless = [self._start("The traffic", traffic.run())]
            if plan.most_lag:
                endless.append(self._start("The pacing", watch.keep_pace(plan.most_lag)))
                endless.append(self._start("The progress", watch.show_progress(self.say)))
            await phase("The run was broken off", self._drive())
            traffic.rate = 0
            self.deleter.stopping = self.curator.stopping = self.legacy.stopping = True
            settled = await phase("It did not settle", self._settle(), _PATIENCE_SECONDS)
            evidence = Evidence(self.mix.workflows, acknowledged=traffic.acknowledged.copy())
            watch.now("asking for what was deleted")
            await phase("The last requests", self._ask_at_last(), _PATIENCE_SECONDS)
            for task in (*endless, *self.errands):
                task.cancel()
        crashes = [*self.fleet.crashes, *self.pullers.crashed]
        await self._collect(evidence)
        return Outcome(evidence, dict(self.faults.takeovers), crashes, settled, self.troubles.noted)

    def _start(self, name: str, work: Awaitable[None]) -> asyncio.Task:
        return self.group.create_task(self.troubles.noting(name, work), name=name)

    def _start_errand(self, name: str, work: Awaitable[None]) -> None:
        self.errands.append(self._start(name, work))

    async def _drive(self) -> None:
        plan, traffic, mix = self.plan, self.traffic, self.mix
        traffic.rate = plan.rate
        if plan.from_release:
            await self._upgrade()
        left = max(plan.jobs - traffic.jobs, plan.pipelines, 1)
        mix.draw_everything(traffic.jobs, plan.pipelines / left)
        traffic.wanted = plan.jobs
        if "api" in plan.roles:
            await self.pullers.start(self.api)
            self._start_errand("The deleter", self.deleter.run(plan.deleter_pause))
            self._start_errand("The curator", self.curator.run())
        if "providers" in plan.roles:
            self._start_errand("The provider", traffic.until_one_succeeds("patient", mix.generated))
        async with asyncio.TaskGroup() as group:
            group.create_task(self._strike_meanwhile())
            await self._strike_all()
        self.watch.now("the last of the traffic")
        traffic.wanted = plan.jobs
        await until(lambda: traffic.jobs >= plan.jobs and mix.pipelines >= plan.pipelines)

    async def _upgrade(self) -> None:
        def announce(step: str) -> None:
            self.watch.now(step)
            self.say(f"    {step}, {traffic.jobs:,} jobs")

        plan, traffic, legacy = self.plan, self.traffic, self.legacy
        announce("on release 0.1.0")
        traffic.wanted = plan.jobs
        async with asyncio.timeout(_PATIENCE_SECONDS):
            await legacy.make()
            await self.deleter.make_for_later(1 + plan.jobs // _JOBS_FOR_EACH_EARLY_ASSET)
        await until(lambda: traffic.jobs >= plan.jobs * _SHARE_ON_RELEASE)
        legacy.leave_open()
        self._start_errand("The links and tokens of 0.1.0", legacy.keep_using())
        self._start_errand("The renders during the upgrade", legacy.keep_a_worker_busy())
        upgrade, legacy.seen.since = Upgrade(self.fleet, announce), now()
        try:
            await asyncio.wait_for(upgrade.run(), _PATIENCE_SECONDS)
        finally:
            legacy.seen.until = now()
            legacy.finish_open()
        await asyncio.wait_for(upgrade.configure(self._new_features), _PATIENCE_SECONDS)

    async def _strike_all(self) -> None:
        plan, traffic, faults = self.plan, self.traffic, self.faults
        is_drawn, first = isinstance(plan.faults, int), traffic.jobs
        drawn = faults.draw(plan.faults) if is_drawn else plan.faults
        between = (plan.jobs - first) / max(len(drawn), 1)
        for number, (kind, role) in enumerate(drawn, 1):
            due = first + between * (number - 0.5)
            if is_drawn:
                # Traffic that ran ahead of slow faults would leave only a trickle for the last.
                traffic.wanted = round(due + between)
            self.watch.now(f"the traffic before fault {number}")
            await until(lambda due=due: traffic.jobs >= due)
            self.watch.now(f"fault {number}, {kind} {role}")
            seconds = await self._strike(kind, role)
            jobs = f"{traffic.jobs:,} jobs"
            self.say(f"{number:3} {kind:18} {role:10} over in {seconds:5.1f} s, {jobs}")
            if is_drawn and number % _FAULTS_BETWEEN_PAUSES == _FAULTS_BETWEEN_PAUSES // 2:
                wait = await faults.longest_wait_with_no_fault()
                self.say(f"With no fault, the longest wait for a start was {wait:.1f} s")

    async def _strike_meanwhile(self) -> None:
        for kind in self.plan.meanwhile:
            self.say(f"    {kind:29} over in {await self._strike(kind, ''):5.1f} s")

    async def _strike(self, kind: str, role: str) -> float:
        began = time.monotonic()
        await asyncio.wait_for(self.faults.strike(kind, role), _PATIENCE_SECONDS)
        return time.monotonic() - began

    def _receive(self, webhook: dict) -> HTTPStatus:
        """Refuses for four seconds in twelve while traffic flows, so faults find some waiting."""
        if not self.legacy.is_refused(webhook["data"]):
            self.api.look_up(webhook["data"])
            if not (self.traffic.rate and time.monotonic() // 4 % 3 == 0):
                return _TAKEN
        return HTTPStatus.SERVICE_UNAVAILABLE

    async def _settle(self) -> None:
        self.watch.now("repairing")
        await self.faults.repair(self.plan.roles)
        await settle(self.fleet, self.traffic, self.errands, self.watch.now)

    async def _ask_at_last(self) -> None:
        await self.deleter.finish()
        await self.legacy.use_at_last()

    async def _collect(self, evidence: Evidence) -> None:
        faults, api, provider = self.faults, self.api, self.provider
        self.say("Reading the topics")
        if "index" in self.plan.roles:
            await self.troubles.noting(
                "The index", asyncio.to_thread(read_index, evidence, self.fleet.index_file)
            )
        await self.pullers.aclose()
        prefix = self.fleet.deployment.settings.kafka.topic_prefix
        await read_topics(evidence, self.cluster.direct, prefix, self.traffic.partitions)
        await self.fleet.aclose()
        evidence.floods, evidence.full_disks = faults.floods, faults.full_disks
        evidence.sightings, evidence.deletions = api.sightings, self.deleter.deletions
        evidence.asset_answers, evidence.job_answers = api.asset_answers, api.job_answers
        evidence.rewinds, evidence.api_outages = self.curator.rewinds, faults.api_outages
        evidence.files = self.disk.files()
        if "webhooks" in self.plan.roles:
            taken = (call for call in self.receiver.calls if call.answer == _TAKEN)
            evidence.hooked = HOOKED
            evidence.webhooks = [json.loads(call.body)["data"] for call in taken]
        evidence.provider_submits = {tag: len(works) for tag, works in provider.by_tag.items()}
        evidence.provider_still_running = {work.tag for work in provider.running()}
        evidence.upgrade = self.legacy.seen if self.plan.from_release else None


def _keep_logs(fleet: Fleet, say: Callable[[str], None]) -> None:
    kept = tempfile.mkdtemp(prefix="onetake-chaos-logs-")
    shutil.copytree(fleet.logs, kept, dirs_exist_ok=True)
    say(f"The roles' logs are in {kept}")
