"""A decision, with all that follows from it for the job's parent, steps and parts.

A child is given an id that lies in its parent's partition. So the whole family changes in one
transaction: no crash can lose or repeat a step, and no message between them is ever on its way.
"""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from msgspec import Struct

from processors.lifecycle import children, parts, pipelines, timers
from processors.lifecycle.arrivals import Arrival, Decision, Emitted, Row, TimePassed
from processors.lifecycle.decide import apply_held, decide
from processors.lifecycle.update import JobUpdate
from schemas.base import Millis
from schemas.catalog import Catalog
from schemas.stored.job import Job


class Partition(NamedTuple):
    """What the rules may ask of the table."""

    row: Callable[[str], Row]
    new_id: Callable[[], str]
    """One that belongs to this partition, and that nobody can guess."""
    catalog: Catalog


class Change(Struct, frozen=True):
    job_id: str
    before: Row
    after: Row
    emitted: list[Emitted]


def decide_all(
    partition: Partition, job_id: str, arrival: Arrival | TimePassed, now: Millis
) -> list[Change]:
    """The changes, in the order in which to store them. No row that is given is altered."""
    if isinstance(arrival, TimePassed):
        family = _Family(partition, now)
        family.pass_time(job_id, arrival.until)
        return family.changes
    row = partition.row(job_id)
    decision = decide(row, arrival, now, partition.catalog)
    return follow(partition, job_id, row, decision, arrival.at, now)


def follow(
    partition: Partition, job_id: str, row: Row, decision: Decision, at: Millis, now: Millis
) -> list[Change]:
    decided, emitted = decision
    if decided is row or type(decided) is not Job or not decided.has_family:
        return [Change(job_id, row, decided, emitted)]
    family = _Family(partition, now)
    family.put(job_id, decision)
    family.settle(at)
    return family.changes


class _Family:
    def __init__(self, partition: Partition, now: Millis) -> None:
        self.changes: list[Change] = []
        self._partition = partition
        self._now = now
        self._rows: dict[str, Row] = {}
        """Those that have changed."""
        self._stored: dict[str, Row] = {}
        self._unsettled: deque[str] = deque()

    def pass_time(self, job_id: str, until: Millis) -> None:
        """Where a child shares its parent's deadline, the child's timer is first."""
        row = self._row(job_id)
        if isinstance(row, Job) and row.children and not row.ended:
            self._pass_time_for_children(row, until)
            if not self._is_open(job_id):
                return
        self.put(job_id, decide(self._row(job_id), TimePassed(until), self._now, self._catalog))
        if job := self._job(job_id):
            self.settle(job.entered_at)

    def _pass_time_for_children(self, job: Job, until: Millis) -> None:
        if (deadline := timers.deadline(job)) <= until:
            for child in job.children:
                if self._is_open(child.job_id):
                    self.pass_time(child.job_id, deadline)

    def _is_open(self, job_id: str) -> bool:
        return (job := self._job(job_id)) is not None and not job.ended

    def put(self, job_id: str, decision: Decision) -> None:
        before, (after, emitted) = self._row(job_id), decision
        if after is not before or emitted:
            self._rows[job_id] = after
            self.changes.append(Change(job_id, before, after, emitted))
            if job_id not in self._unsettled:
                self._unsettled.append(job_id)

    def settle(self, at: Millis) -> None:
        """Until nothing more follows."""
        while self._unsettled:
            if job := self._job(self._unsettled.popleft()):
                if job.awaits_children:
                    self._lead(job, at)
                if job.parent:
                    self._report(job.job_id, job.parent.job_id)

    def _lead(self, job: Job, at: Millis) -> None:
        update, created = JobUpdate(job, self._now), []
        # Another child's news may be waiting. Nothing is decided on a stale copy.
        for child in job.children:
            if child.job_id in self._rows and (row := self._job(child.job_id)):
                children.note(update, row)
        children.hold_to_one_version(update, at)
        if not update.job.ended:
            rules = pipelines if job.is_pipeline else parts
            created = rules.advance(update, at, self._catalog, self._partition.new_id)
            apply_held(update)
        children.settle_cancel(update, at)
        self.put(job.job_id, update.decision())
        for each in created:
            self.put(each.job.job_id, each.decision())
        if update.job.ended:
            self._stop_children(update.job)

    def _stop_children(self, parent: Job) -> None:
        for child in parent.children:
            if child.may_be_running and (job := self._job(child.job_id)):
                update = JobUpdate(job, self._now)
                children.follow_ending(update, parent)
                apply_held(update)
                self.put(job.job_id, update.decision())

    def _report(self, job_id: str, parent_id: str) -> None:
        if (job := self._job(job_id)) and (parent := self._job(parent_id)):
            update = JobUpdate(parent, self._now)
            if children.note(update, job):
                self.put(parent_id, update.decision())

    def _row(self, job_id: str) -> Row:
        if job_id in self._rows:
            return self._rows[job_id]
        if job_id not in self._stored:  # The table may have to parse it each time.
            self._stored[job_id] = self._partition.row(job_id)
        return self._stored[job_id]

    def _job(self, job_id: str) -> Job | None:
        return row if isinstance(row := self._row(job_id), Job) else None

    @property
    def _catalog(self) -> Catalog:
        return self._partition.catalog
