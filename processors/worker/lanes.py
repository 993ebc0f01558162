"""Slots. Each size of work has its own, so a short job never waits for a long one."""

import random
from collections.abc import Callable
from dataclasses import dataclass, field

from processors.executor.job_queue import JobQueue, Ticket
from processors.media.memory import job_bytes
from processors.worker.budget import Budget, Need
from schemas.base import Millis
from schemas.operations import OPERATIONS
from schemas.operations.base import Offer
from schemas.stored.job import Job

_PICTURE_LANES = {"interactive": "previews", "normal": "pictures", "background": "batches"}
_MOST_RIVALS = 63
_FLOOD_JOBS = 10
_LARGE = "large"
"""For jobs that wait for much memory, so that they hold up no other lane."""


@dataclass(eq=False)
class Lane:
    name: str
    slots: int
    queue: JobQueue = field(default_factory=JobQueue)
    busy: int = 0
    rivals: int = 0
    """About how many other workers have lately gone for the same jobs as we."""

    @property
    def waiting(self) -> int:
        return len(self.queue)

    def note_claim(self, *, won: bool) -> None:
        self.rivals = self.rivals // 2 if won else min(2 * self.rivals + 1, _MOST_RIVALS)


@dataclass(eq=False)
class Slot:
    lane: Lane
    ticket: Ticket
    taken_at: Millis
    memory_bytes: int
    is_in_flood: bool

    def yields_cpu(self, job: Job) -> bool:
        """A render leaves the cores to small jobs that somebody is waiting for. A check never."""
        is_awaited = size_of(job) in ("previews", "pictures")
        return not job.awaits_gate and (self.is_in_flood or not is_awaited)


class Lanes:
    """Whoever adds a ticket or frees a slot calls `admit`. So does the passing of time."""

    def __init__(self, concurrency: int, memory_bytes: int = 2**62) -> None:
        self.budget = Budget(memory_bytes)
        self.known_needs: dict[str, int] = {}
        """The memory of each job that was turned back for lack of it."""
        slots = {
            "previews": concurrency,
            "pictures": concurrency,
            "batches": concurrency,
            "videos": concurrency,
            "conversions": max(1, concurrency // 2),
        }
        gates = {f"gate_{size}": concurrency for size in slots}
        # The gates come first: their jobs are nearly done.
        counts = gates | slots | {_LARGE: concurrency}
        self.named = {name: Lane(name, count) for name, count in counts.items()}

    def of(self, job: Job) -> Lane:
        if job.awaits_gate:
            return self.named[f"gate_{size_of(job)}"]
        is_large = self.known_needs.get(job.job_id, 0) > self.budget.spare
        return self.named[_LARGE if is_large else size_of(job)]

    def admit(
        self,
        now: Millis,
        start: Callable[[Slot], None],
        is_full: Callable[[str], bool] = lambda _: False,
    ) -> None:
        """The one place where a job is given a slot."""
        for lane in self.named.values():
            self.budget.wait(lane, self._fill(lane, now, start, is_full))

    def _fill(
        self, lane: Lane, now: Millis, start: Callable[[Slot], None], is_full: Callable[[str], bool]
    ) -> Need | None:
        """Returns the memory for which the lane's next job must wait, if any."""
        while lane.busy < lane.slots and lane.queue:
            # Workers that all went for the first job would start only one at a time.
            ticket = lane.queue.peek(now, random.randint(0, lane.rivals), is_full)
            if ticket is None:
                break
            need = Need(self._expected_bytes(ticket.job), _is_brief(ticket.job))
            # A check never waits for memory: it needs little, and has little time.
            if not (ticket.job.awaits_gate or self.budget.has_room(need, lane)):
                return need
            lane.queue.take(ticket)
            lane.busy += 1
            slot = Slot(lane, ticket, now, need.bytes, lane.queue.backlog(ticket) >= _FLOOD_JOBS)
            self.budget.take(slot, need)
            self.budget.wait(lane, None)
            start(slot)
        return None

    def _expected_bytes(self, job: Job) -> int:
        if job.awaits_gate:
            return min(job_bytes(None), self.budget.largest)
        return min(self.known_needs.get(job.job_id) or job_bytes(job.plan), self.budget.largest)

    def allow(self, slot: Slot, memory_bytes: int) -> bool:
        """Whether the slot has that much, or can be given it now."""
        if memory_bytes > slot.memory_bytes:
            job = slot.ticket.job
            need = Need(memory_bytes, _is_brief(job))
            if memory_bytes > self.budget.largest or not (
                job.awaits_gate or self.budget.has_room(need, slot)
            ):
                return False
            slot.memory_bytes = memory_bytes
            self.budget.take(slot, need)
        return True

    def free(self, slot: Slot) -> None:
        slot.lane.busy -= 1
        self.budget.free(slot)


def _is_brief(job: Job) -> bool:
    return job.awaits_gate or size_of(job) in _PICTURE_LANES.values()


def size_of(job: Job) -> str:
    queue = OPERATIONS.get(job.operation or "", Offer).queue
    return _PICTURE_LANES[job.policy.priority] if queue == "pictures" else queue
