"""Who holds a job's work, and until when.

A lease runs from when the table reads a claim, and each heartbeat or status renews it. Silence
counts only while the holder could have been heard. So the table looks at a silent lease three
times. A look that comes much later than the one before shows that Kafka or the table was away, and
the lease starts afresh. Looks that are all late show only that the table is behind.
A pull worker is heard only through the API, so its silent lease also waits for the API's word.
"""

from msgspec.structs import replace

from processors.lifecycle.update import JobUpdate
from schemas.backoff import Backoff
from schemas.base import Millis, to_millis
from schemas.codes import Code
from schemas.policies import is_pull
from schemas.states import CancelState, State
from schemas.stored.job import Job, Lease

_CHECKS = 3
_LEAST_LATENESS = 1000
_LONGEST_RETRY_SECONDS = 3600


def grant(
    update: JobUpdate, holder: str, millis: int, at: Millis, worker: str | None = None
) -> None:
    job = update.job
    job.lease = Lease(holder, millis, 0, unanswered=is_heard_through_api(job), worker=worker)
    renew(update, at)


def renew(update: JobUpdate, at: Millis) -> None:
    if lease := update.job.lease:
        update.job.lease = _afresh(lease, update.now)
        update.job.heard_at = max(at, update.job.heard_at or 0)


def hear_status(update: JobUpdate, state: State, at: Millis) -> None:
    job = update.job
    if job.lease:
        job.lease = replace(job.lease, unanswered=False)
        renew(update, at)
    elif job.is_leased_by_status and state is not State.QUEUED:
        grant(update, job.executor, to_millis(job.policy.heartbeat_seconds or 0), at)


def is_heard_through_api(job: Job) -> bool:
    return is_pull(job.executor) and not job.awaits_gate


def release(update: JobUpdate, at: Millis) -> None:
    """The holder has nothing left running, so the same attempt is free to take."""
    job = update.job
    job.lease = None
    if job.cancel_unconfirmed:
        update.settle_cancel(CancelState.CONFIRMED, at)
    elif not job.awaits_gate:
        # The next holder counts its reports afresh.
        job.sequence = job.progress = None


def lose(update: JobUpdate, at: Millis) -> None:
    """The holder is gone. That costs an attempt if it had begun the work and not finished it."""
    job = update.job
    lease, job.lease = job.lease, None
    if job.cancel_unconfirmed:
        update.settle_cancel(CancelState.CONFIRMED, at, "its worker is gone")
    elif lease and lease.unanswered:
        update.record_if_room(at, "note", "a worker took the job and sent no status")
    elif not job.awaits_gate:
        if job.is_leased_by_status:
            update.tell_to_stop()
        retry_or_fail(update, Code.WORKER_LOST.value, at)


def retry_or_fail(update: JobUpdate, code: str, at: Millis) -> None:
    job, policy = update.job, update.job.policy
    if job.attempt >= policy.max_attempts or not (job.is_leased or job.is_leased_by_status):
        update.move(State.FAILED, at, code)
        return
    backoff = Backoff(policy.retry_seconds, max(policy.retry_seconds, _LONGEST_RETRY_SECONDS))
    wait = to_millis(backoff.wait(job.attempt - 1))
    update.record(at, "attempt_ended", f"{job.attempt}: {code}")
    update.next_attempt(job.attempt + 1, at)
    if wait:
        job.retry_at = at + wait
    else:
        update.start()


def next_check(lease: Lease) -> Millis:
    return lease.until - (_CHECKS - 1 - lease.missed) * (lease.millis // _CHECKS)


def check(update: JobUpdate, at: Millis) -> None:
    """Nothing has been heard from the holder for another part of its lease."""
    lease = update.job.lease
    assert lease is not None
    late, allowed = update.now - at, max(lease.millis // _CHECKS // 2, _LEAST_LATENESS)
    if late > allowed + 2 * lease.late:
        update.job.lease = replace(_afresh(lease, update.now), late=late)
    elif at < lease.until:
        # The delay may hide a short outage, so that time is not counted.
        until = lease.until + late if late > allowed else lease.until
        update.job.lease = replace(lease, until=until, missed=lease.missed + 1, late=late)
    elif is_heard_through_api(update.job):
        update.job.lease = replace(lease, silent=True)
    else:
        lose(update, at)


def _afresh(lease: Lease, now: Millis) -> Lease:
    return replace(lease, until=now + lease.millis, missed=0, late=0, silent=False)
