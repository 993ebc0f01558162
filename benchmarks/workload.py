"""The table's workload: an upload, three statuses and a late cancel for every job."""

import json
from collections.abc import Iterator

EVENTS_PER_JOB = 5
PARTITIONS = 4
HISTORY = ["queued", "running", "validating", "succeeded"]

_HOURS = 6 * 3600
CONFIG = {
    "log_level": "warning",
    "workflows": {
        "bench": {
            "executor": "external",
            "validate": False,
            "deadline_seconds": _HOURS,
            "stall_seconds": _HOURS / 2,
        }
    },
}

Event = tuple[str, bytes, bytes]
"""Topic, key and value."""


def upload(job_id: str, **more: object) -> Event:
    source = f"s3://media/uploads/{job_id}.mp4"
    return _event("uploads", job_id, workflow="bench", source=source, account="school", **more)


def step(job_id: str, number: int) -> Event:
    if number == 0:
        return upload(job_id)
    if number == EVENTS_PER_JOB - 1:
        return _event("cancels", job_id)
    return _event("status", job_id, state=HISTORY[number])


def progress(job_id: str, sequence: int, done: float) -> Event:
    return _event("status", job_id, state="running", sequence=sequence, progress=done)


def confirm_cancel(job_id: str) -> Event:
    return _event("status", job_id, state="cancelled")


def job_id(run: str, number: int) -> str:
    """As long as the ids that the HTTP API makes."""
    return f"{run}-{number}".ljust(32, "x")


def waves(run: str, jobs: int, open_jobs: int = 10_000) -> Iterator[list[Event]]:
    """Each wave moves every open job one step, so a job's events are far apart in the log."""
    cohort = max(1, open_jobs // (EVENTS_PER_JOB - 1))
    for wave in range(-(-jobs // cohort) + EVENTS_PER_JOB - 1):
        yield [
            step(job_id(run, number), stage)
            for offset in range(cohort)
            for stage in range(EVENTS_PER_JOB)
            if 0 <= (number := (wave - stage) * cohort + offset) < jobs
        ]


def _event(topic: str, job_id: str, **fields: object) -> Event:
    return topic, job_id.encode(), json.dumps({"job_id": job_id, **fields}).encode()
