"""Keeps one task going for each followed row, and replaces it when the row asks for another."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import structlog

from processors.storage.layout import approved_folder, outputs_folder
from processors.worker.attempt import Attempt, scratch_name
from processors.worker.children import remove_scratch
from processors.worker.verdict import give_verdict
from processors.worker.workshop import Workshop
from schemas.events import Status
from schemas.internal import Release, WorkerLost
from schemas.job import Job
from schemas.policies import LOCAL
from schemas.states import State

log = structlog.get_logger()

_RELEASE_SECONDS = 3

_Step = Callable[[], Awaitable[None]]


@dataclass
class _Followed:
    job: Job
    need: tuple[object, ...]
    task: asyncio.Task[None]
    attempt: Attempt | None


class Worker:
    def __init__(self, workshop: Workshop) -> None:
        self._workshop = workshop
        self._followed: dict[str, _Followed] = {}
        self._unfinished: dict[str, set[asyncio.Task[None]]] = {}

    def follow(self, job: Job) -> None:
        known = self._followed.get(job.job_id)
        attempt = known.attempt if known else None
        need = _need(job, attempt.token if attempt else None)
        if known and known.need == need:
            known.job = job
            if attempt:
                attempt.see(job)
            return
        if known:
            known.task.cancel()
        step: _Step
        attempt = None
        if job.ended:
            step = partial(self._confirm_cancel, job)
        elif job.awaits_gate:
            step = partial(give_verdict, self._workshop, job)
        elif job.claim:
            step = partial(self._recover, job, job.claim)
        else:
            attempt = Attempt(self._workshop, job)
            step = attempt.run
        self._followed[job.job_id] = _Followed(job, need, self._start(job.job_id, step), attempt)

    def forget(self, job_id: str) -> None:
        known = self._followed.pop(job_id)
        known.task.cancel()
        if known.job.executor == LOCAL and known.job.awaits_gate:
            # The job has ended, and if it succeeded its outputs are the gate's copies.
            self._start(job_id, partial(self._workshop.remove, outputs_folder(known.job)))

    async def hand_over(self, job_ids: Collection[str]) -> None:
        leaving = [self._followed.pop(job_id) for job_id in job_ids if job_id in self._followed]
        for known in leaving:
            known.task.cancel()
        await asyncio.gather(*(known.task for known in leaving), return_exceptions=True)
        releases = [
            self._workshop.tell(known.job, Release(job_id=known.job.job_id, token=attempt.token))
            for known in leaving
            if (attempt := known.attempt) and attempt.holding
        ]
        # A claim that is left standing costs its job one attempt.
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*releases), _RELEASE_SECONDS)

    def _start(self, job_id: str, step: _Step) -> asyncio.Task[None]:
        """It waits for the job's earlier tasks, so that their children are dead before it acts."""
        unfinished = self._unfinished.setdefault(job_id, set())
        earlier = list(unfinished)

        async def run() -> None:
            if earlier:
                await asyncio.wait(earlier)
            await step()

        def finished(task: asyncio.Task[None]) -> None:
            unfinished.remove(task)
            if not unfinished:
                del self._unfinished[job_id]
            if not task.cancelled() and (error := task.exception()):
                log.error("job_task_failed", job_id=job_id, exc_info=error)

        task = asyncio.create_task(run())
        task.add_done_callback(finished)
        unfinished.add(task)
        return task

    async def _confirm_cancel(self, job: Job) -> None:
        workshop = self._workshop
        if job.claim:
            await remove_scratch(workshop.storage, scratch_name(job.claim))
        await workshop.remove(outputs_folder(job))
        if job.gate_deadline_at:
            await workshop.remove(approved_folder(job))
        await workshop.tell(job, Status(job_id=job.job_id, state=State.CANCELLED))
        log.info("cancel_confirmed", job_id=job.job_id, trace_id=job.trace_id)

    async def _recover(self, job: Job, token: str) -> None:
        """The row is claimed, and not by a task of ours."""
        workshop = self._workshop
        if token.startswith(workshop.name):
            # We stopped that work ourselves, and could not say so at the time.
            await workshop.tell(job, Release(job_id=job.job_id, token=token))
            return
        await asyncio.sleep(workshop.settings.handover_seconds)
        log.warning("worker_lost", job_id=job.job_id, trace_id=job.trace_id, attempt=job.attempt)
        try:
            await workshop.insist(
                job, WorkerLost(job_id=job.job_id, attempt=job.attempt, token=token)
            )
        finally:
            await remove_scratch(workshop.storage, scratch_name(token))


def _need(job: Job, our_token: str | None) -> tuple[object, ...]:
    """Two rows with the same need are served by the same task."""
    foreign_claim = None if job.claim == our_token else job.claim
    if job.ended or job.awaits_gate:
        return job.uploaded_at, job.state
    return job.uploaded_at, job.attempt, foreign_claim
