"""Knows the decisions that nobody is waiting for, so that under overload they share commits."""

from processors.lifecycle.family import Change
from schemas.base import Millis
from schemas.states import State
from schemas.stored.job import Job

_OVERLOADED_MILLIS = 10_000


class Excess:
    """An account is overloading a workflow while its jobs stall or expire with no worker."""

    def __init__(self) -> None:
        self._until: dict[tuple[str | None, str], Millis] = {}
        self._all_until: Millis = 0

    def has(self, change: Change, now: Millis) -> bool:
        """Whether this only accepts such an account's job, or gives up on one."""
        before, job = change.before, change.after
        if type(job) is not Job or not (job.is_leased and job.heard_at is None) or job.has_family:
            return False
        if before is None:
            until = self._until.get((job.account, job.workflow), 0)
            return now < until and job.state is State.QUEUED
        has_stalled = job.stalled and type(before) is Job and not before.stalled
        if not (has_stalled or job.never_got_a_worker):
            return False
        if now > self._all_until:
            self._until.clear()
        self._until[job.account, job.workflow] = self._all_until = now + _OVERLOADED_MILLIS
        return True
