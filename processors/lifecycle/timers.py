"""A job's timers: when each is due, and what it does. They are derived from the row alone."""

import zlib
from collections.abc import Callable

from msgspec import Struct

from processors.lifecycle import leases, steps
from processors.lifecycle.update import JobUpdate
from processors.lifecycle.uploads import dispatch
from schemas.backoff import Backoff
from schemas.base import Millis, to_datetime, to_millis
from schemas.catalog import Catalog
from schemas.codes import Code
from schemas.emissions import DeadlineExpired, Stalled
from schemas.states import CancelState
from schemas.stored.job import Job

DAY = 86_400_000
UNENFORCED_GRACE = 7 * DAY
_LONGEST_CANCEL_WAIT_SECONDS = 3600
_RETENTION_STEP = 1000


class Timer(Struct, frozen=True):
    at: Millis
    fire: Callable[[JobUpdate, Millis, Catalog], None] | None
    """None when it is time to forget the job."""


def next_timer(job: Job) -> Timer | None:
    timer = _after_ending(job) if job.ended else _while_open(job)
    if job.lease and not job.lease.silent:
        at = leases.next_check(job.lease)
        return Timer(at, _check_lease) if timer is None or at < timer.at else timer
    return timer


def _while_open(job: Job) -> Timer:
    timer = Timer(deadline(job), expire)
    if job.not_before and not job.started:
        return Timer(job.not_before, _open_window) if job.not_before < timer.at else timer
    if job.retry_at and job.retry_at < timer.at:
        timer = Timer(job.retry_at, _retry)
    if not job.stalled and (seconds := job.stall_seconds):
        stalls_at = job.still_since + to_millis(seconds)
        return Timer(stalls_at, _stall) if stalls_at < timer.at else timer
    return timer


def is_late(job: Job, at: Millis) -> bool:
    """Whether this time is past a deadline whose timer has not fired yet."""
    return at > deadline(job) and not job.ended


def deadline(job: Job) -> Millis:
    at = job.gate_deadline_at or job.deadline_at
    return max(at, job.deadline_at + UNENFORCED_GRACE) if job.overdue else at


def _after_ending(job: Job) -> Timer | None:
    cancellation, policy = job.cancellation, job.policy
    if cancellation and cancellation.state is CancelState.REQUESTED and not job.awaits_children:
        give_up_at = cancellation.requested_at + to_millis(policy.cancel_abandon_seconds)
        backoff = Backoff(policy.cancel_retry_seconds, _LONGEST_CANCEL_WAIT_SECONDS)
        wait = backoff.wait(cancellation.commands_sent - 1)
        again_at = (cancellation.last_sent_at or 0) + to_millis(wait)
        return Timer(again_at, _resend) if again_at < give_up_at else Timer(give_up_at, _abandon)
    if job.cancel_unconfirmed:
        # Work that may still be billing is never forgotten.
        return None
    expires_at = job.entered_at + round(job.policy.retention_days * DAY)
    # Rounded up, so that many ended jobs share one timer.
    return Timer(expires_at + -expires_at % _RETENTION_STEP, None)


def is_enforced(job: Job, catalog: Catalog) -> bool:
    """A job that is in a slice stays in it as the slice grows."""
    owner = job.parent.deadline_of if job.parent else None
    percent = catalog.enforce_percent(owner or job.policy)
    return zlib.crc32((owner or job).job_id.encode()) % 10_000 < percent * 100


def expire(update: JobUpdate, at: Millis, catalog: Catalog) -> None:
    job = update.job
    if not (job.overdue or is_enforced(job, catalog)):
        _announce_expiry(update, at, enforced=False)
        job.overdue = True
        update.record(at, "deadline_expired", "not enforced")
        if not job.started:
            dispatch(update)
    elif job.is_pipeline and steps.has_all_it_needs(job):
        steps.succeed(update, at)  # Only optional steps have run out of time.
    else:
        time_out(update, at)


def time_out(update: JobUpdate, at: Millis) -> None:
    _announce_expiry(update, at, enforced=True)
    update.cancel(at, Code.CLIENT_DEADLINE, "deadline")


def _announce_expiry(update: JobUpdate, at: Millis, *, enforced: bool) -> None:
    job = update.job
    update.emit(
        DeadlineExpired(
            job_id=job.job_id,
            deadline_at=to_datetime(at),
            enforced=enforced,
            workflow=job.workflow,
            state=job.state,
            stalled=job.stalled,
            short_deadline_seconds=job.short_deadline_seconds,
            parent=job.parent.job_id if job.parent else None,
        )
    )


def _stall(update: JobUpdate, at: Millis, catalog: Catalog) -> None:
    job = update.job
    job.stalled = True
    update.record_if_room(at, "stalled", job.state.value)
    since = to_datetime(job.still_since)
    update.emit(Stalled(job_id=job.job_id, state=job.state, workflow=job.workflow, since=since))


def _check_lease(update: JobUpdate, at: Millis, catalog: Catalog) -> None:
    leases.check(update, at)


def _open_window(update: JobUpdate, at: Millis, catalog: Catalog) -> None:
    dispatch(update)


def _retry(update: JobUpdate, at: Millis, catalog: Catalog) -> None:
    update.start()


def _resend(update: JobUpdate, at: Millis, catalog: Catalog) -> None:
    update.send_cancel()


def _abandon(update: JobUpdate, at: Millis, catalog: Catalog) -> None:
    update.settle_cancel(CancelState.ABANDONED, at)
