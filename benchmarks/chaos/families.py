"""The checker's rules for P14: a job and its steps or parts.

They import nothing of onetake.
"""

from collections.abc import Iterator
from typing import Any

from benchmarks.chaos import publishing
from benchmarks.chaos.evidence import Evidence
from benchmarks.chaos.histories import (
    ENDED,
    GATE_MILLIS,
    RANK,
    UNCONFIRMED,
    Job,
    Violation,
    millis,
)


def check(jobs: dict[str, Job], evidence: Evidence) -> list[Violation]:
    made = {job.id: job for job in jobs.values() if job.moves and job.upload}
    found = [
        (job.id, "is a step of no pipeline")
        for job in jobs.values()
        if job.moves and job.moves[0].get("parent") and not (job.parent and job.upload)
    ]
    kept = {job.id: job for job in made.values() if not job.deleted}
    for job in kept.values():
        if job.is_part:
            found += [(job.id, what) for what in _ends_with_its_pipeline(job)]
        elif job.parent:
            faults = (*_ends_with_its_pipeline(job), *_reads_its_source(job), *_reuse(job, kept))
            found += [(job.id, what) for what in faults]
        if job.graph:
            faults = (*_made_once(job), *_ending(job), *_cancellation(job))
            found += [(job.id, what) for what in faults]
        elif job.steps:
            found += [(job.id, what) for what in _parts(job)]
    for shown in evidence.job_answers:
        if pipeline := kept.get(shown["job_id"]):
            found += [(pipeline.id, what) for what in _answer(pipeline, shown)]
    return [Violation("P14", *each) for each in (*found, *publishing.check(kept, evidence))]


def _began(job: Job) -> int:
    """A family's transitions are in one partition, so their offsets give their order."""
    return job.records["transitions"][0].offset


def _ended(job: Job) -> float:
    is_over = RANK[job.ending[0]] == ENDED
    return job.records["transitions"][-1].offset if is_over else float("inf")


def _was_started(job: Job) -> bool:
    return bool(job.values("commands", type="start"))


def _was_refused(step: Job) -> bool:
    """An earlier result, which the gate did not pass again."""
    moves = [move["to"] for move in step.moves]
    return moves == ["queued", "validating", "failed"] and not _was_started(step)


def _made_once(pipeline: Job) -> Iterator[str]:
    if pipeline.records["commands"]:
        yield "a command was sent for the pipeline itself"
    listed = {each["job_id"] for each in pipeline.row.get("children", ())}
    for name, made in pipeline.steps.items():
        if len(made) > 1 + (_was_refused(made[0]) and _ended(made[0]) < _began(made[-1])):
            yield f"the step {name} was made {len(made)} times"
        if made[-1].id not in listed and not _was_refused(made[-1]):
            yield f"its row does not list the step {name}"


def _parts(job: Job) -> Iterator[str]:
    counts = {each["count"] for each in job.values("internal", type="split")}
    made = [part for parts in job.steps.values() for part in parts]
    if len(made) != len(job.steps) or len(made) not in counts:
        yield f"was split in {counts}, and has {len(made)} parts under {len(job.steps)} names"
    if job.awaited_parts:
        if any(move["to"] in ("validating", "succeeded") for move in job.moves):
            yield "was joined without one of its parts"
        yield from _cancellation(job)


def _ends_with_its_pipeline(step: Job) -> Iterator[str]:
    """Only the endings of the family's other steps may come between."""
    pipeline = step.parent
    if _ended(step) > _ended(pipeline) + _size(step.root):
        yield "outlived its pipeline"
    moves = step.records["transitions"]
    if any(r.offset > _ended(pipeline) and r.value["to"] != "cancelled" for r in moves):
        yield "moved on after its pipeline had ended"
    asked = step.records["cancels"] or _ended(pipeline) < _ended(step)
    if step.ending[1] == "client_cancelled" and not asked:
        yield "was cancelled unasked"


def _size(job: Job) -> int:
    return sum(1 + _size(step) for made in job.steps.values() for step in made)


def _reads_its_source(step: Job) -> Iterator[str]:
    wanted = step.upload.value.get("source")
    if name := step.parent.graph[step.name].get("source"):
        source = step.parent.step(name)
        if not (source and source.ending[0] == "succeeded" and _ended(source) < _began(step)):
            yield "was made before its source had passed the gate"
            return
        (wanted,) = (each["location"] for each in source.row["outputs"])
    for start in step.values("commands", type="start"):
        if (start["source"], start["options"]) != (wanted, step.upload.value["options"]):
            yield "was started with another source or other options than its own"


def _reuse(step: Job, jobs: dict[str, Job]) -> Iterator[str]:
    """In a run, the same options give the same bytes, so they stand for the step's source too."""
    if step.graph:
        return
    tries, same = _earlier_tries(step.root, jobs), []
    for earlier in tries:
        twin = _counterpart(step, earlier)
        if twin and twin.ending[0] == "succeeded" and twin.row["options"] == step.row["options"]:
            same.append(earlier)
    if not _was_started(step):
        if not same and any(move["to"] in ("validating", "succeeded") for move in step.moves):
            yield "has a result that nobody made"
    elif same[:1] == tries[:1] != [] and not _is_complete(tries[0]):  # noqa: SIM102
        if not _was_refused(step.parent.steps[step.name][0]):
            yield "was run again although it had succeeded"


def _earlier_tries(pipeline: Job, jobs: dict[str, Job]) -> list[Job]:
    earlier = jobs.get(pipeline.upload.value.get("retry_of"))
    return [earlier, *_earlier_tries(earlier, jobs)] if earlier else []


def _counterpart(step: Job, root: Job) -> Job | None:
    if step.parent is None:
        return root
    above = _counterpart(step.parent, root)
    return above and above.step(step.name)


def _is_complete(job: Job | None) -> bool:
    succeeded = job is not None and job.ending[0] == "succeeded"
    return succeeded and all(_is_complete(job.step(name)) for name in job.graph)


def _ending(pipeline: Job) -> Iterator[str]:
    state, code = pipeline.ending
    steps = {name: step for name in pipeline.graph if (step := pipeline.step(name))}
    before = {name: step for name, step in steps.items() if _ended(step) < _ended(pipeline)}
    good = {name for name, step in before.items() if step.ending[0] == "succeeded"}
    failed = [
        step
        for name, step in before.items()
        if name not in good and not (pipeline.graph[name].get("optional") or _was_refused(step))
    ]
    by_parent = pipeline.parent and _ended(pipeline.parent) < _ended(pipeline)
    if state == "succeeded":
        if not (good and _needed(pipeline, good) <= good):
            yield "succeeded without a step that it needs"
        due = {name for name, step in pipeline.graph.items() if step.get("source") in (None, *good)}
        if due - before.keys() and pipeline.records["transitions"][-1].at < pipeline.deadline:
            yield f"succeeded with time left, and without waiting for {due - before.keys()}"
    elif state == "failed" and not (code == "step_failed" and (failed or (before and not good))):
        yield f"failed as {code}, although no step that it needs had failed"
    elif code == "client_deadline" and not by_parent:
        in_time = {name for name, step in steps.items() if _was_at_gate(step)}
        if _needed(pipeline, good) <= good | in_time:
            yield "timed out although every result that it needs came on time"
        if any(millis(step.moves[-1]["at"]) < pipeline.deadline for step in failed):
            yield "went on after a step that it needs had failed"
    elif code == "client_cancelled" and not (by_parent or pipeline.records["cancels"]):
        yield "was cancelled unasked"


def _needed(pipeline: Job, good: set[str]) -> set[str]:
    """The required steps, but for those that come after an optional one with no result."""

    def is_skipped(name: str) -> bool:
        source = pipeline.graph[name].get("source")
        if source is None or source in good:
            return False
        return pipeline.graph[source].get("optional") or is_skipped(source)

    return {n for n, step in pipeline.graph.items() if not (step.get("optional") or is_skipped(n))}


def _was_at_gate(step: Job) -> bool:
    """When time ran out, and not yet for as long as the gate may take."""
    if (step.moves[-1]["from"], step.ending[1]) != ("validating", "client_deadline"):
        return False
    return step.records["transitions"][-1].at - millis(step.moves[-2]["at"]) < GATE_MILLIS


def _cancellation(pipeline: Job) -> Iterator[str]:
    states = {step.cancel_state for made in pipeline.steps.values() for step in made} - {None}
    is_running = not states.isdisjoint(UNCONFIRMED)
    if pipeline.cancel_state == "confirmed" and states - {"confirmed"}:
        yield f"its cancel counts as confirmed, and those of its steps are {states}"
    if pipeline.ending[0] != "succeeded" and (pipeline.cancel_state in UNCONFIRMED) != is_running:
        yield f"its cancel is {pipeline.cancel_state}, and those of its steps are {states}"


def _answer(pipeline: Job, shown: dict[str, Any]) -> Iterator[str]:
    """What the API said of a pipeline that had ended."""
    told = {each["name"]: (each["job_id"], each["state"]) for each in shown["steps"]}
    for name in pipeline.graph:
        step = pipeline.step(name)
        logged = (step.id, step.ending[0]) if step and not _was_refused(step) else (None, "skipped")
        if told.get(name) != logged:
            yield f"the API showed the step {name} as {told.get(name)}, and the log has {logged}"
