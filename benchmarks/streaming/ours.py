"""One `stream` job through real roles, and what it cost."""

import contextlib
import os
import time
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import psutil

from benchmarks import harness
from tests.support import Deployment
from tests.support.role_process import RoleProcess

_POLL_SECONDS = 1


class Streamed(NamedTuple):
    playlist: Path
    seconds: float
    cpu_seconds: float
    """Of the workers with all their children, the table and the index."""
    megabytes: float
    """The peak of one worker with all its children."""
    parts: int
    repeated_parts: int

    def __str__(self) -> str:
        return (
            f"{self.seconds:8.1f} s {self.cpu_seconds:8.1f} s of CPU {self.megabytes:5.0f} MB, "
            f"{self.parts} parts, {self.repeated_parts} begun again"
        )


@contextlib.contextmanager
def streamed(
    broker: str,
    source: Path,
    offer: dict[str, object],
    *,
    cores: Sequence[int],
    kill_after_cpu_seconds: float | None = None,
) -> Iterator[Streamed]:
    """A worker is held to each of `cores`. The stream's files go when the block ends."""
    with Deployment(broker, {"workflows": {"streaming": {"stream": offer}}}, partitions=4) as stack:
        stack.start("table", "index", "api")
        for worker in [_launch_worker(stack, core) for core in cores]:
            worker.wait_ready()
        result = _follow(stack, source, cores[0], kill_after_cpu_seconds)
        for process in stack.processes:
            process.reap()
        yield result


@contextlib.contextmanager
def held_to(core: int) -> Iterator[None]:
    """Processes that are started meanwhile stay on this core."""
    everywhere = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {core})
    try:
        yield
    finally:
        os.sched_setaffinity(0, everywhere)


def _launch_worker(stack: Deployment, core: int) -> RoleProcess:
    with held_to(core):
        return stack.launch("worker")


def _follow(stack: Deployment, source: Path, core: int, kill_at: float | None) -> Streamed:
    api = stack.api()
    with source.open("rb") as file:
        stored = api.post("/v1/sources", content=file).raise_for_status().json()["source"]
    uncounted, peak = _cpu_seconds(stack), 0.0
    body = {"workflow": "streaming", "source": stored}
    job = (
        api.post("/v1/jobs", json=body, headers={"Idempotency-Key": "a"}).raise_for_status().json()
    )
    while not job["ended"]:
        time.sleep(_POLL_SECONDS)
        peak = max(peak, *map(_megabytes, stack.running("worker")))
        if kill_at and (spent := _cpu_seconds(stack)) - uncounted >= kill_at:
            stack.running("worker")[0].reap()
            uncounted -= spent - _cpu_seconds(stack)  # The dead worker's time still counts.
            _launch_worker(stack, core)
            kill_at = None
        job = api.get(f"/v1/jobs/{job['job_id']}").raise_for_status().json()
    cpu_seconds = _cpu_seconds(stack) - uncounted
    assert job["state"] == "succeeded", job["message"]
    assert kill_at is None, "the job ended before the worker was to be killed"
    began, *_, ended = (datetime.fromisoformat(each["at"]) for each in job["history"])
    parts = {each["job_id"] for each in stack.read("transitions", parent=job["job_id"])}
    return Streamed(
        playlist=Path(unquote(job["outputs"][0]["location"].removeprefix("file://"))),
        seconds=(ended - began).total_seconds(),
        cpu_seconds=cpu_seconds,
        megabytes=peak,
        parts=len(parts),
        repeated_parts=sum(api.get(f"/v1/jobs/{each}").json()["attempt"] > 1 for each in parts),
    )


def _cpu_seconds(stack: Deployment) -> float:
    """The API only answers our own polls."""
    counted = ("worker", "table", "index")
    return harness.cpu_seconds(each.pid for name in counted for each in stack.running(name))


def _megabytes(worker: RoleProcess) -> float:
    """Proportional set sizes, since forked children share most of their pages."""
    total = 0
    for process in harness.family(worker.pid):
        with contextlib.suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total / 1e6
