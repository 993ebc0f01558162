"""A pipeline's rules: when each step is made, from what, and when the pipeline ends."""

from collections.abc import Callable
from typing import Any

from pydantic_core import to_json

from processors.lifecycle import children, reuse, steps, timers
from processors.lifecycle.update import JobUpdate
from processors.lifecycle.uploads import dispatch
from schemas.base import Millis, digest, to_millis
from schemas.catalog import Catalog
from schemas.children import Child
from schemas.codes import Code
from schemas.events import Output
from schemas.formats import format_by_name
from schemas.policies import merged
from schemas.states import State
from schemas.stored.job import Job
from schemas.stored.policy import StepPolicy


def advance(
    update: JobUpdate, at: Millis, catalog: Catalog, new_id: Callable[[], str]
) -> list[JobUpdate]:
    """Acts on how the steps stand, after something that happened at `at`. Gives the new ones."""
    job = update.job
    reuse.forget_refused(job)
    _sum_up(update, at)
    at = max([at, *(each.ended_at or 0 for each in job.children)])
    if job.awaits_reuse:
        return []
    if failed := steps.failure(job):
        _fail(update, failed, at, catalog)
        return []
    if timers.is_late(job, at):
        return []
    ready = steps.ready(job)
    if ready and children.has_time(update, catalog):
        created = [_create(update, step, new_id()) for step in ready]
        job.gate_deadline_at = steps.gate_deadline(job)
        return created
    if all(each.ended for each in job.children):
        if steps.has_all_it_needs(job):
            steps.succeed(update, at)
        elif not ready:
            steps.fail(update, job.children[0], at)  # Every step is optional, and none succeeded.
    return []


def _fail(update: JobUpdate, step: Child, at: Millis, catalog: Catalog) -> None:
    """The step's own time counts, since a later ending of another step may be read first."""
    job, failed_at = update.job, step.ended_at or at
    if timers.is_late(job, failed_at):
        return
    at = min(at, timers.deadline(job))
    timed_out = (step.state, step.code) == (State.CANCELLED, Code.CLIENT_DEADLINE)
    if timed_out and failed_at >= job.deadline_at and not job.overdue:
        timers.expire(update, at, catalog)
    if not job.ended:
        steps.fail(update, step, at)


def _sum_up(update: JobUpdate, at: Millis) -> None:
    job = update.job
    if job.state is State.QUEUED and any(each.state is not State.QUEUED for each in job.children):
        update.move(State.RUNNING, min(at, job.deadline_at))
    job.stalled = any(each.stalled for each in job.children)
    job.progress = steps.progress(job) or None
    # A result that came after the deadline wins the pipeline no time.
    if job.gate_deadline_at or not timers.is_late(job, at):
        job.gate_deadline_at = steps.gate_deadline(job)


def _create(update: JobUpdate, step: StepPolicy, job_id: str) -> JobUpdate:
    job, policy = update.job, step.policy
    outputs = _outputs_for(job, step)
    request: dict[str, Any] = {}
    if outputs:
        locations = tuple(each.location for each in outputs)
        request = {
            "source": locations[0] if len(locations) == 1 else locations,
            "input_format": format_by_name(locations[0]),
            "input_bytes": sum(each.bytes or 0 for each in outputs),
        }
    elif step.source is None and step.takes_source:
        names = ("source", "filename", "input_format", "input_bytes")
        request = {name: getattr(job, name) for name in names}
    options = merged(step.options, (job.options or {}).get(step.name) or {})
    deadline = update.now + to_millis(policy.of(step.operation).deadline_seconds)
    request |= {"operation": step.operation, "options": options or None}
    created = children.create(update, step.name, job_id, policy, deadline, **request)
    child = created.job
    # By content, since a reused step's outputs are copied to a new place.
    sources = [each.sha256 or each.location for each in outputs] or child.sources
    # As a plan, so that a default that is spelled out equals one that is left out.
    inputs = child.workflow, child.executor, child.operation, child.plan or options, sources
    if not reuse.take(update, created, digest(to_json(inputs))):
        dispatch(created)
    return created


def _outputs_for(job: Job, step: StepPolicy) -> tuple[Output, ...]:
    """An operation of the user's own gets them all. One of ours gets those that it can read."""
    source = job.child(step.source) if step.source else None
    offer = step.policy.offer(step.operation)
    if source is None or not (offer and offer.inputs):
        return source.outputs if source else ()
    containers = offer.inputs.containers
    usable = [each for each in source.outputs if format_by_name(each.location) in containers]
    maker = job.policy.steps[source.name]
    if usable and maker.policy.offer(maker.operation):
        # Ours make one thing, in several sizes and formats.
        return (max(usable, key=lambda each: (each.width or 0, each.bytes or 0)),)
    return tuple(usable or source.outputs)[: offer.inputs.max_files]
