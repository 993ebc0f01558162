"""A job that is split into parts, which any worker can take, and then joined.

The holder of a job sends `Split`, and thereby gives up its lease. Each part is a job with the
same operation, source and plan, and with `part` set. It has attempts of its own, and no gate. It
leaves its files in the parent's folders, and its status need name none. When all have succeeded
the parent is free to take again: whoever finds `parts` set joins them, and reports as usual. The
first part that does not succeed ends the parent.
"""

from collections.abc import Callable

from processors.lifecycle import children, timers
from processors.lifecycle.arrivals import Arrival
from processors.lifecycle.update import JobUpdate
from schemas.base import Millis
from schemas.catalog import Catalog
from schemas.children import Child, Part, Parts
from schemas.codes import Code
from schemas.internal import Split
from schemas.notices import MAX_NOTICES
from schemas.states import State

MOST_OPEN = 64
"""Parts are made as earlier ones end, so that the row, transactions and queues stay small."""
_SHARED = ("operation", "source", "options", "input_format", "input_bytes", "source_version")


def on_split(update: JobUpdate, split: Split, arrival: Arrival) -> None:
    job = update.job
    holds_it = job.lease is not None and job.lease.holder == split.token
    is_whole = not (job.parts or job.part or job.awaits_gate)
    if holds_it and is_whole and not (job.ended or timers.is_late(job, arrival.at)):
        job.parts = Parts(count=split.count, layout=split.layout)
        job.lease = job.sequence = job.progress = None
        job.input_format = split.input_format or job.input_format
        job.source_version = split.source_version
        job.input_bytes = split.input_bytes or job.input_bytes
        if job.state is State.QUEUED:
            update.move(State.RUNNING, arrival.at)
        update.record(arrival.at, "split", f"{split.count} parts")


def advance(
    update: JobUpdate, at: Millis, catalog: Catalog, new_id: Callable[[], str]
) -> list[JobUpdate]:
    """Acts on how the parts stand, after something that happened at `at`. Gives the new ones."""
    job = update.job
    _count_in(update, at)
    if failed := next((each for each in job.children if each.ended), None):
        _fail(update, failed, catalog)
        return []
    created = []
    while (parts := job.parts) and parts.created < parts.count and len(job.children) < MOST_OPEN:
        if not children.has_time(update, catalog):
            break
        created.append(_create(update, parts, new_id()))
    return created


def _count_in(update: JobUpdate, at: Millis) -> None:
    job, parts = update.job, update.job.parts
    assert parts is not None
    done = [each for each in job.children if each.succeeded]
    job.parts = parts = parts.model_copy(update={"succeeded": parts.succeeded + len(done)})
    job.children = tuple(each for each in job.children if not each.succeeded)
    notices = (*job.notices, *(notice for each in done for notice in each.notices))
    job.notices = tuple(dict.fromkeys(notices))[:MAX_NOTICES]
    progress = (parts.succeeded + sum(each.percent for each in job.children) / 100) / parts.count
    if progress > (job.progress or 0):
        job.progress, job.progressed_at, job.stalled = progress, max(at, job.still_since), False


def _fail(update: JobUpdate, part: Child, catalog: Catalog) -> None:
    job, at = update.job, part.ended_at or update.now
    if timers.is_late(job, at):
        return
    if part.code == Code.CLIENT_DEADLINE:
        timers.expire(update, at, catalog)
    if not job.ended:
        job.notices += part.notices
        code = part.code if part.state is State.FAILED else Code.EXECUTOR_FAILED.value
        update.move(State.FAILED, at, code)
        update.stop_children("part_failed")


def _create(update: JobUpdate, parts: Parts, job_id: str) -> JobUpdate:
    job, index = update.job, parts.created
    job.parts = parts.model_copy(update={"created": index + 1})
    part = Part(index=index, count=parts.count, layout=parts.layout, folder=job.outputs_folder)
    request = {name: getattr(job, name) for name in _SHARED}
    created = children.create(update, str(index), job_id, job.policy, None, part=part, **request)
    created.start()  # Its parent has begun, so it waits for no off-peak window.
    return created
