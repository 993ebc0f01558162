"""One attempt at a local job: render it, and say how it is going and how it went."""

import asyncio
import math
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import NoReturn

from processors.executor.followed_job import FollowedJob
from processors.media.results import Progress
from processors.worker.context import WorkerContext
from processors.worker.messages import Outcome, Retryable
from schemas.base import digest
from schemas.children import Parts
from schemas.events import Status
from schemas.internal import Split
from schemas.states import State
from schemas.stored.job import Job

_PROGRESS_SECONDS = 0.5
_LONGEST_PAUSE_SECONDS = 3


def seconds_between_reports(job: Job, elapsed: float) -> float:
    """Each costs a transaction, so long work reports less often, but never so that it stalls."""
    stall_seconds = job.policy.of(job.operation).stall_seconds.get(State.RUNNING, math.inf)
    return max(_PROGRESS_SECONDS, min(elapsed / 5, _LONGEST_PAUSE_SECONDS, stall_seconds / 4))


class Attempt:
    def __init__(self, context: WorkerContext, followed: FollowedJob) -> None:
        self._context = context
        self._followed = followed
        self._job = job = followed.job
        self._folder = f"{job.outputs_folder}{job.attempt}/"
        # Our reports must be numbered after those of whoever released this attempt.
        self._sequence = job.sequence or 0
        self._progress: Progress | None = None
        self._began, self._reported_at = time.monotonic(), 0.0
        self._reports: asyncio.Task[object] | None = None

    @asynccontextmanager
    async def reporting(self) -> AsyncIterator[None]:
        """No report is sent after this block."""
        # The child's first report names the format. If storage is slow we do not wait for it.
        running = asyncio.get_running_loop().call_later(_PROGRESS_SECONDS, self._report_running)
        try:
            yield
        finally:
            running.cancel()
            if self._reports:
                self._reports.cancel()

    async def render(self) -> Outcome | Retryable:
        job = self._job
        scratch = f"render-{digest(job.outputs_folder.encode())}"
        if job.attempt > 1:
            await self._context.remove_scratch(f"{scratch}-{job.attempt - 1}")
        return await self._context.run(job, self._folder, f"{scratch}-{job.attempt}", self._report)

    async def report_running(self) -> None:
        self._report_running()
        assert self._reports is not None
        await self._reports

    def _report_running(self) -> None:
        if self._reports is None:
            self._report(None)

    def _report(self, progress: Progress | None) -> None:
        """Never holds up the child: a report that comes too soon after the last is dropped."""
        self._progress = progress or self._progress
        now = time.monotonic()
        too_soon = now - self._reported_at < seconds_between_reports(self._job, now - self._began)
        if self._reports and (too_soon or not self._reports.done()):
            return
        self._reported_at = now
        status = self._status(State.RUNNING)
        self._reports = asyncio.create_task(self._followed.publish(status))

    async def finish(self, outcome: Outcome) -> None:
        await self.report_running()
        if outcome.parts:
            await self._split(outcome.parts, outcome.source_version)
        if outcome.code:
            await self._context.remove(self._folder)
        status = self._status(State.FAILED if outcome.code else State.SUCCEEDED)
        ending: dict[str, object] = (
            {"code": outcome.code} if outcome.code else {"outputs": outcome.outputs}
        )
        ending |= {"notices": outcome.notices, "source_version": outcome.source_version}
        await self._followed.publish(status.model_copy(update=ending))

    async def _split(self, parts: Parts, source_version: str | None) -> NoReturn:
        """Until the table has made the parts, which ends our lease."""
        job, progress = self._job, self._progress
        assert job.lease is not None
        await self._followed.keep_publishing(
            Split(
                job_id=job.job_id,
                token=job.lease.holder,
                count=parts.count,
                layout=parts.layout,
                source_version=source_version,
                input_format=progress and progress.input_format,
                input_bytes=progress and progress.input_bytes,
            )
        )

    def _status(self, state: State) -> Status:
        self._sequence += 1
        progress = self._progress
        return Status(
            job_id=self._job.job_id,
            state=state,
            attempt=self._job.attempt,
            sequence=self._sequence,
            progress=1 if state is State.SUCCEEDED else progress and progress.done,
            input_format=progress and progress.input_format,
            input_bytes=progress and progress.input_bytes,
        )
