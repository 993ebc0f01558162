"""The checker's rules for P10 to P13, a full disk and an upgrade.

They import nothing of onetake.
"""

from collections import Counter
from collections.abc import Iterator
from http import HTTPStatus

from benchmarks.chaos.evidence import Evidence, Record
from benchmarks.chaos.histories import (
    ENDED,
    RANK,
    REQUIRED,
    Job,
    Violation,
    is_well_formed,
    millis,
    path_of,
)

Jobs = dict[str, Job]
Faults = Iterator[tuple[str, str]]
"""Each with its subject."""

_WRONG_GUESSES = 8
"""An estimate may be wrong, and a new worker has none."""


def check(jobs: Jobs, evidence: Evidence) -> list[Violation]:
    rules = {"P10": _p10, "P11": _p11, "P12": _p12, "P13": _p13, "disk": _disk}
    if evidence.upgrade:
        rules["upgrade"] = _upgrade
    return [Violation(name, *each) for name, rule in rules.items() for each in rule(jobs, evidence)]


def _p10(jobs: Jobs, evidence: Evidence) -> Faults:
    """A flood must not go to jobs that have no chance while others with time are left waiting.

    It counts jobs and judges by the flood's own quickest render, so a slow machine changes nothing.
    """
    for number, ids in enumerate(evidence.floods):
        flood = [jobs[each] for each in ids if each in jobs]
        taken = [(job, at) for job in flood if (at := _taken_at(job))]
        took = [done - at for job, at in taken if (done := _rendered_at(job))]
        allowed = flood[0].deadline - flood[0].upload.at
        needed = min([allowed / 2, *took])
        left = [job for job in flood if job.records["commands"] and not _taken_at(job)]
        wasted = sum(
            any(_was_waiting(other, at, allowed) for other in left)
            for job, at in taken
            if job.deadline - at < needed
        )
        if wasted > max(len(took), _WRONG_GUESSES):
            yield f"flood {number}", f"{wasted} were taken with no chance, {len(took)} finished"


def _taken_at(job: Job) -> int | None:
    return next((r.at for r in job.records["internal"] if r.value["type"] == "claim"), None)


def _rendered_at(job: Job) -> int | None:
    results = (r.at for r in job.records["status"] if r.value["state"] == "succeeded")
    return next((at for at in results if at <= job.deadline), None)


def _was_waiting(job: Job, at: int, allowed: int) -> bool:
    """For long enough to be seen, and with half of its time left."""
    return job.records["commands"][0].at + allowed / 4 <= at <= job.deadline - allowed / 2


def _p11(jobs: Jobs, evidence: Evidence) -> Faults:
    """Whichever partition it is on, each acknowledged record is rejected or has left its mark."""
    rejections = (record.value for record in evidence.events["rejections"])
    rejected = {(r["topic"].rpartition(".")[2], r["partition"], r["offset"]) for r in rejections}
    records = {(t, r.partition, r.offset): r for t in REQUIRED for r in evidence.events[t]}
    for place in sorted(evidence.acknowledged - rejected):
        topic, record = place[0], records.get(place)
        if record is None:
            yield str(place), "was acknowledged, and is not in its topic"
        elif not is_well_formed(topic, record.value):
            yield str(place), "is malformed, and was not rejected"
        elif not _left_its_mark(topic, record, jobs.get(record.value["job_id"])):
            yield record.value["job_id"], f"{place} was neither applied nor rejected"


def _left_its_mark(topic: str, record: Record, job: Job | None) -> bool:
    if job is None or topic == "uploads":
        return job is not None
    if topic == "cancels":
        # It may lose a race with a result, but not with a deadline that came after it.
        return job.ending[1] != "client_deadline" or record.at > job.deadline
    state = record.value["state"].lower()
    states = [move["to"] for move in job.moves]
    if RANK.get(state) != ENDED:
        return state in states
    if record.value.get("retryable") and record.value["attempt"] < job.attempt:
        return True
    if state == "cancelled":
        return job.cancel_state == "confirmed"
    return state in states or "validating" in states or job.cancel_state == "too_late"


def _p12(jobs: Jobs, evidence: Evidence) -> Faults:
    """The asset may show a later upload's set instead, or a deletion or rollback came between."""
    asked_at = {each.asset: each.asked_at for each in evidence.deletions}
    rewound_at = {each.shown["asset"]: each.asked_at for each in reversed(evidence.rewinds)}
    for seen in evidence.sightings:
        job = jobs.get(seen.job_id)
        if job is None or asked_at.get(job.asset, seen.at + 1) <= seen.at:
            continue
        if seen.shown < seen.announced:
            yield job.id, f"transition {seen.announced} was announced, the API showed {seen.shown}"
        if rewound_at.get(job.asset, seen.at + 1) <= seen.at:
            continue
        if seen.published is not None and not any(
            each in jobs and jobs[each].upload.at >= job.upload.at for each in seen.published
        ):
            yield job.id, f"its success was announced, and its asset showed {seen.published}"


def _p13(jobs: Jobs, evidence: Evidence) -> Faults:
    for deletion in evidence.deletions:
        # A request that is sent again may find nothing left.
        if deletion.status not in (HTTPStatus.OK, HTTPStatus.NOT_FOUND):
            yield deletion.asset, f"its deletion was answered with {deletion.status}"
        for path, status in deletion.answers:
            if status != HTTPStatus.NOT_FOUND:
                yield deletion.asset, f"{path} was answered with {status} after the deletion"
        if any(status != HTTPStatus.UNAUTHORIZED for status in deletion.token_answers):
            yield deletion.asset, "a token of its account worked after the erasure"
    assets = {each.asset for each in evidence.deletions}
    doomed = {job.id for job in jobs.values() if job.asset in assets}
    for job in jobs.values():
        if job.deleted != (job.id in doomed):
            yield job.id, "was deleted unasked" if job.deleted else "outlived its asset"
    yield from _wrong_files(jobs, doomed, evidence)


def _wrong_files(jobs: Jobs, doomed: set[str], evidence: Evidence) -> Faults:
    needed, given_up = set(), set()
    for job in jobs.values():
        locations = [job.upload.value.get("source")]
        if job.ending[0] == "succeeded":
            locations += [each["location"] for each in job.row.get("outputs", ())]
        (given_up if job.id in doomed else needed).update(filter(None, locations))
    for location in needed:
        if path_of(location) not in evidence.files:
            yield location, "is gone, although a job that stays needs it"
    originals = {path_of(location) for location in given_up - needed}
    for file in evidence.files:
        if file in originals or any(part.rpartition("_")[0] in doomed for part in file.parts):
            yield str(file), "outlived its asset"


def _disk(jobs: Jobs, evidence: Evidence) -> Faults:
    """A full disk refuses uploads, and fails only the jobs that were open while it lasted."""
    for full in evidence.full_disks:
        if full.upload_status != HTTPStatus.INSUFFICIENT_STORAGE:
            yield "an upload", f"was answered with {full.upload_status} on a full disk"
    for job in jobs.values():
        if job.ending[1] == "storage_full" and not any(
            job.upload.at <= full.until and full.since <= millis(job.moves[-1]["at"])
            for full in evidence.full_disks
        ):
            yield job.id, "failed for lack of room while there was room"


def _upgrade(jobs: Jobs, evidence: Evidence) -> Faults:
    """No fault is struck until it is over, so it must cost no link, token, attempt or result."""
    upgrade = evidence.upgrade
    for use, count in Counter(upgrade.uses).items():
        if use.status != use.wanted:
            yield use.what, f"was answered with {use.status}, {count} times"
    for job in jobs.values():
        again = (r for r in job.records["commands"] if r.value.get("attempt", 1) > 1)
        if any(r.at <= upgrade.until for r in again):
            yield job.id, "lost an attempt"
        met_it = job.upload.at <= upgrade.until
        if met_it and (job.moves[-1]["from"], job.ending[1]) == ("validating", "client_deadline"):
            yield job.id, "had its result in time, and timed out at the gate"
