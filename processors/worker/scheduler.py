"""Keeps the lanes in step with the jobs that wait, and learns how long their work takes."""

import asyncio
from collections.abc import Callable

from prometheus_client import Counter

from processors.executor.job_queue import Ticket
from processors.executor.running_limits import RunningLimits
from processors.worker.lanes import Lanes, Slot
from schemas.base import Millis
from schemas.catalog import Catalog
from schemas.stored.job import Job

SLOT_RESULTS = ("finished", "cut", "other")
_CLOCK_LAG_MILLIS = 100


class Scheduler:
    """A job that waits here costs no task, no child and no record."""

    def __init__(
        self,
        lanes: Lanes,
        catalog: Catalog,
        limits: RunningLimits,
        now: Callable[[], Millis],
        slot_seconds: Counter,
    ) -> None:
        self.limits = limits
        self._lanes = lanes
        self._catalog = catalog
        self._now = now
        self._slot_seconds = slot_seconds
        self._waiting: dict[str, tuple[Ticket, Callable[[Slot], None]]] = {}
        self._slots: dict[str, Slot] = {}
        self._will_admit = False

    def enqueue(self, job: Job, start: Callable[[Slot], None]) -> None:
        """`start` is called once the job has a slot, which it keeps until `leave`."""
        self.leave(job.job_id)
        ticket = Ticket.of(job, self._catalog)
        self._waiting[job.job_id] = ticket, start
        self._lanes.of(job).queue.add(ticket)
        self.admit_soon()

    def leave(self, job_id: str, *, finished: bool = False) -> None:
        """Give up the job's place in its queue, or its slot, if it has either."""
        if waiting := self._waiting.pop(job_id, None):
            self._lanes.of(waiting[0].job).queue.remove(waiting[0])
        elif slot := self._slots.pop(job_id, None):
            self._learn(slot, finished)
            self._lanes.free(slot)
            self.limits.unclaim(slot.ticket)
            self.admit_soon()

    def follow(self, job: Job) -> None:
        """Whoever holds it."""
        if self.limits.follow(job):
            self.admit_soon()

    def forget(self, job_id: str) -> None:
        """Once it has left for good."""
        if self.limits.forget(job_id):
            self.admit_soon()
        self._lanes.known_needs.pop(job_id, None)

    @property
    def most_memory(self) -> int:
        """For one job."""
        return self._lanes.budget.largest

    def slot_of(self, job_id: str) -> Slot:
        return self._slots[job_id]

    def allow(self, job_id: str, memory_bytes: int) -> bool:
        """Whether a job in a slot may use that much memory now."""
        return self._lanes.allow(self._slots[job_id], memory_bytes)

    def expect(self, job_id: str, memory_bytes: int) -> None:
        """A job in a slot is next started only with that much memory."""
        self._lanes.known_needs[job_id] = memory_bytes

    def admit_soon(self) -> None:
        """Not at once: of jobs that arrive together, as after a restart, the right one is first."""
        if not self._will_admit:
            self._will_admit = True
            asyncio.get_running_loop().call_soon(self._admit)

    def _admit(self) -> None:
        self._will_admit = False
        self._lanes.admit(self._now(), self._start, self.limits.is_full)

    def _start(self, slot: Slot) -> None:
        job_id = slot.ticket.job.job_id
        self._slots[job_id] = slot
        self.limits.claim(slot.ticket)
        _, start = self._waiting.pop(job_id)
        start(slot)

    def _learn(self, slot: Slot, finished: bool) -> None:
        ticket, estimates, now = slot.ticket, slot.lane.queue.estimates, self._now()
        result, millis = "other", max(0, now - slot.taken_at)
        if ticket.deadline and now + _CLOCK_LAG_MILLIS >= ticket.deadline:
            result = "cut"
            estimates.cut(ticket.kind, ticket.job.account, millis)
        elif finished:
            result = "finished"
            estimates.finished(ticket.kind, ticket.job.account, millis)
        self._slot_seconds.labels(slot.lane.name, result).inc(millis / 1000)
