"""What every job's task in one worker process shares."""

import asyncio
import secrets
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import structlog
from prometheus_client import Counter

from processors.executor.children import ChildDied, ChildPool, Overdrawn
from processors.media.results import Progress
from processors.storage import Storage, StorageError
from processors.worker.messages import Outcome, Retryable, WorkRequest
from processors.worker.scheduler import Scheduler
from schemas.codes import Code, JobFailure
from schemas.stored.job import Job
from schemas.wording import size_limit, size_over_limit
from streams.telemetry.tracing import span

log = structlog.get_logger()

_REMOVAL_SECONDS = 5


@dataclass
class WorkerContext:
    lease_seconds: float
    storage: Storage
    children: ChildPool[WorkRequest, Outcome | Retryable]
    scheduler: Scheduler
    storage_errors: Counter
    name: str = field(default_factory=lambda: secrets.token_hex(6))
    """The prefix of this process's claim tokens."""
    _removing: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(8))

    def new_token(self) -> str:
        return f"{self.name}-{secrets.token_hex(6)}"

    async def run(
        self,
        job: Job,
        folder: str,
        scratch_name: str,
        report: Callable[[Progress], None] = lambda _: None,
    ) -> Outcome | Retryable:
        """In a child, render the job or, if it awaits the gate, check it. Files go to `folder`."""
        destination, slot = self.storage.location(folder), self.scheduler.slot_of(job.job_id)
        request = WorkRequest(
            job, self.storage, scratch_name, destination, slot.memory_bytes, slot.yields_cpu(job)
        )
        kind = "gate" if job.awaits_gate else "render"
        with span(kind, job.traceparent, job.job_id, attempt=job.attempt) as attributes:
            if not job.awaits_gate:
                log.info("render_started", attempt=job.attempt, operation=job.operation)
            result = await self._run_child(request, report)
            if error := result.code if isinstance(result, Outcome) else result:
                attributes["error"] = error.value
            log.info(f"{kind}_ended", attempt=job.attempt, error=error)
            if error is Retryable.OUTAGE:
                self.storage_errors.labels("outage").inc()
                log.warning("storage_unavailable")
            elif error is Code.STORAGE_FULL:
                self.storage_errors.labels("full").inc()
                log.error("storage_full")
        return result

    async def _run_child(
        self, request: WorkRequest, report: Callable[[Progress], None]
    ) -> Outcome | Retryable:
        """However this ends, the child is dead and its scratch folder is gone."""
        job = request.job
        try:
            return await self.children.run(
                request, report, partial(self.scheduler.allow, job.job_id)
            )
        except Overdrawn as overdrawn:
            return self._without_memory(job, overdrawn)
        except ChildDied as death:
            log.warning("child_died", signal=death.signal_number)
            return Retryable.CRASH
        finally:
            await self.remove_scratch(request.scratch_name)

    def _without_memory(self, job: Job, overdrawn: Overdrawn) -> Outcome | Retryable:
        needed, most = overdrawn.needed, self.scheduler.most_memory
        log.info("memory_refused", needed_bytes=needed, most_bytes=most)
        if needed <= most:
            self.scheduler.expect(job.job_id, 2 * needed if overdrawn.in_use else needed)
            return Retryable.NO_ROOM
        failure = JobFailure(
            Code.NOT_ENOUGH_MEMORY,
            f"This needs {size_over_limit(needed)} of memory or more, and a job may have "
            f"{size_limit(most)}. Export a smaller copy, or tell your administrator.",
        )
        failure.source = 0 if len(job.sources) == 1 else None
        return Outcome(code=failure.code, notices=(failure.notice,))

    async def remove(self, folder: str) -> None:
        """If storage is away, the library's clean-up finds these files later."""
        with suppress(StorageError, TimeoutError):
            async with asyncio.timeout(_REMOVAL_SECONDS), self._removing:
                await self.storage.delete_all(self.storage.location(folder))

    async def remove_scratch(self, name: str) -> None:
        with suppress(StorageError):
            await asyncio.to_thread(
                lambda: shutil.rmtree(self.storage.scratch() / name, ignore_errors=True)
            )
