"""Every pull pool of one API process, kept in line with the job table's rows."""

import asyncio
import hmac
import time
from collections.abc import Callable, Iterator
from functools import partial
from operator import attrgetter
from typing import NoReturn

from prometheus_client import Gauge

from processors.executor.broker_clock import BrokerClock
from processors.executor.following import AllJobs
from processors.executor.running_limits import RunningLimits
from processors.pools.pool import Pool
from processors.pools.roster import Roster, keep_listening, keep_telling
from processors.pools.witness import Witness
from schemas.catalog import Catalog
from schemas.policies import PULL
from schemas.pools import PoolView
from schemas.settings.root import Settings
from schemas.stored.job import Job
from schemas.topics import Topic
from streams.kafka.publisher import KafkaUnavailable, Publisher
from streams.role import Role

_TURN_SECONDS = 0.25
_FETCH_MILLIS = 500
_CUT_OFF_SECONDS = 3
"""Several fetches have gone unanswered."""


class Pools:
    def __init__(
        self, settings: Settings, catalog: Catalog, role: Role, publisher: Publisher
    ) -> None:
        self._settings = settings
        self._role = role
        self._publisher = publisher
        self._clock = clock = BrokerClock(publisher)
        self._rows = AllJobs(settings.kafka, role.partitions, _FETCH_MILLIS)
        limits = RunningLimits(catalog, self._rows.catch_up)
        self.named = {name: Pool(catalog, limits, publisher, clock.now) for name in settings.pools}
        self.rosters = {name: Roster(clock.now) for name in self.named}
        self.witness = Witness()

    @property
    def is_ready(self) -> bool:
        return self._rows.assignment.ready or not self.named

    async def run(self) -> None:
        if not self.named:
            return
        self._register_metrics()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._clock.keep_set())
            while not self._clock.is_set:  # noqa: ASYNC110
                await asyncio.sleep(0.02)
            tasks.create_task(self._rows.follow([PULL + name for name in self.named], self))
            tasks.create_task(self._keep_watch())
            tasks.create_task(keep_telling(self.rosters, self._publisher))
            tasks.create_task(keep_listening(self.rosters, self._settings.kafka))
            await self._role.stopping.wait()
            for pool in self.named.values():
                pool.close()

    def follow(self, job: Job) -> None:
        name = pool_of(job)
        self.named[name].follow(job)
        if job.lease and job.lease.worker and job.heard_at:
            self.rosters[name].heard(job.lease.worker, job.heard_at)

    def forget(self, job_id: str) -> None:
        for pool in self.named.values():
            pool.forget(job_id)

    def held_by(self, job_id: str, holder: str) -> Job | None:
        """As far as this process has read."""
        for pool in self.named.values():
            job = pool.held.get(job_id)
            if job and job.lease and hmac.compare_digest(job.lease.holder, holder):
                return job
        return None

    async def surely_held_by(self, job_id: str, holder: str) -> Job | None:
        """Another process may have granted the lease a moment ago."""
        if self.named and not self.held_by(job_id, holder):
            await self._rows.catch_up()
        return self.held_by(job_id, holder)

    def views(self) -> list[PoolView]:
        return [self._view(name) for name in self.named]

    def _view(self, name: str) -> PoolView:
        pool, workflows = self.named[name], self._settings.workflows
        return PoolView(
            name=name,
            workflows=[each for each in workflows if workflows[each].executor == PULL + name],
            waiting=sum(1 for _ in pool.waiting),
            leased=len(pool.held),
            workers=self.rosters[name].workers(pool.held.values()),
        )

    async def _keep_watch(self) -> NoReturn:
        while True:
            await asyncio.sleep(_TURN_SECONDS)
            for pool in self.named.values():
                pool.admit_soon()
            is_cut_off = time.time() - self._rows.assignment.last_progress > _CUT_OFF_SECONDS
            if is_cut_off or not self.is_ready or self._role.stopping.is_set():
                self.witness.went_deaf()
            lost = self.witness.look(self._held(), time.monotonic())
            try:
                await asyncio.gather(
                    *(self._publisher.publish(Topic.INTERNAL, e.job_id, e) for e in lost)
                )
            except KafkaUnavailable:
                self.witness.went_deaf()

    def _held(self) -> Iterator[Job]:
        for pool in self.named.values():
            yield from pool.held.values()

    def _register_metrics(self) -> None:
        counts: dict[str, tuple[str, Callable[[PoolView], int]]] = {
            "onetake_pool_workers": (
                "Workers that are asking for work, or sending heartbeats.",
                lambda view: sum(worker.present for worker in view.workers),
            ),
            "onetake_pool_waiting_jobs": ("Jobs that nobody has leased.", attrgetter("waiting")),
            "onetake_pool_leased_jobs": ("Jobs that a worker holds.", attrgetter("leased")),
        }

        def read(count: Callable[[PoolView], int], name: str) -> int:
            return count(self._view(name))

        for metric, (meaning, count) in counts.items():
            gauge = Gauge(metric, meaning, ["pool"], registry=self._role.registry)
            for name in self.named:
                gauge.labels(name).set_function(partial(read, count, name))


def pool_of(job: Job) -> str:
    return job.executor.removeprefix(PULL)
