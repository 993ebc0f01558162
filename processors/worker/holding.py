"""A job while this worker holds its lease: claim it, render it, check it, or confirm its cancel."""

import asyncio
from contextlib import suppress

import structlog

from processors.executor.followed_job import FollowedJob
from processors.storage.errors import STORAGE_NOTE
from processors.storage.layout import approved_folder
from processors.worker.attempt import Attempt
from processors.worker.context import WorkerContext
from processors.worker.lanes import Slot
from processors.worker.messages import Outcome, Retryable
from schemas.events import Status
from schemas.internal import Claim, Release, Verdict, WorkerLost
from schemas.policies import LOCAL
from schemas.states import State
from schemas.stored.job import Job
from streams.kafka.publisher import Publisher

log = structlog.get_logger()

_HEARTBEATS_PER_LEASE = 4
_GATE_CLAIM_SECONDS = 5


class Setback(Exception):
    """The work met a fault that says nothing about the job, so it is given back at no cost."""


class Holding:
    def __init__(self, context: WorkerContext, publisher: Publisher, slot: Slot) -> None:
        self._context = context
        self._ticket = slot.ticket
        self._job = slot.ticket.job
        self._followed = FollowedJob(self._job, publisher)
        self._lane = slot.lane
        self._token = context.new_token()
        self._won = False
        self._handed_over = False

    def follow(self, job: Job | None) -> None:
        """The latest row, or None once the job has no more work for any worker."""
        if job is None:
            self._followed.gone = True
        elif not self._followed.gone:
            self._followed.job = job
            if job.lease and not self._won:
                self._won = job.lease.holder == self._token
                self._lane.note_claim(won=self._won)
        self._followed.changed()

    def hand_over(self) -> None:
        self._handed_over = True
        self._followed.changed()

    async def run(self) -> None:
        """Until the job is over or another's. If it is still ours after all, it is released."""
        followed = self._followed
        heartbeats = asyncio.create_task(self._keep_claiming())
        try:
            async with followed.as_long_as(lambda: self._is_ours() and not self._handed_over):
                await self._work()
                await asyncio.Future()  # Until the table has read our report.
        finally:
            heartbeats.cancel()
            self._leave_slot()
            if self._is_ours() and not followed.gone:
                release = Release(job_id=self._job.job_id, token=self._token)
                await followed.publish(release)
        if followed.gone and self._won and followed.job.awaits_gate and self._job.executor == LOCAL:
            # The job has ended, and if it succeeded its outputs are the gate's copies.
            await self._context.remove(self._job.outputs_folder)

    def _is_ours(self) -> bool:
        """Or may yet be, while our claim is on its way."""
        job, claimed = self._followed.job, self._job
        if job.lease:
            return job.lease.holder == self._token
        same_work = (job.attempt, job.awaits_gate) == (claimed.attempt, claimed.awaits_gate)
        return same_work and not (self._won or job.ended)

    async def _keep_claiming(self) -> None:
        """The claim, and then the heartbeats. The table may have had to ignore a claim."""
        job, seconds = self._job, self._context.lease_seconds
        if not job.awaits_gate:
            seconds = job.policy.heartbeat_seconds or seconds
        claim = Claim(
            job_id=job.job_id,
            attempt=job.attempt,
            token=self._token,
            gate=job.awaits_gate,
            lease_seconds=seconds,
        )
        heartbeat = claim.model_copy(update={"replaces": self._token})
        while True:
            # A connection that died in an outage must not take the fresh lease with it.
            await self._followed.publish(heartbeat if self._won else claim, seconds / 2)
            await asyncio.sleep(seconds / _HEARTBEATS_PER_LEASE)

    async def _work(self) -> None:
        followed = self._followed
        # A check need not wait for a table that is away: two would store the same bytes.
        with suppress(TimeoutError):
            async with asyncio.timeout(_GATE_CLAIM_SECONDS if self._job.awaits_gate else None):
                await followed.wait_while(lambda: not self._won)
        if not (followed.job.awaits_gate or followed.job.ended):
            async with followed.as_long_as(lambda: not followed.job.ended):
                if not await self._context.scheduler.limits.confirm(self._ticket):
                    raise Setback
                await self._render()
                await followed.wait_while(lambda: not followed.job.awaits_gate)
        if followed.job.awaits_gate:
            await self._check()
        elif followed.job.ended:
            await self._confirm_cancel()

    async def _render(self) -> None:
        job, attempt = self._job, Attempt(self._context, self._followed)
        async with attempt.reporting():
            result = await attempt.render()
            self._leave_slot(result)
            if isinstance(result, Outcome):
                await attempt.finish(result)
            elif result is Retryable.NO_ROOM:
                raise Setback
            elif result is Retryable.OUTAGE:
                await attempt.report_running()
                await self._followed.note(STORAGE_NOTE)
                raise Setback
            else:
                lost = WorkerLost(job_id=job.job_id, attempt=job.attempt, token=self._token)
                await self._followed.keep_publishing(lost)

    async def _check(self) -> None:
        """A crash or an outage is no verdict on the file, so it is tried until it times out."""
        context, job = self._context, self._followed.job
        if not self._job.awaits_gate:
            admitted = asyncio.Event()
            context.scheduler.enqueue(job, lambda _: admitted.set())
            await admitted.wait()
        result = await context.run(job, approved_folder(job), f"gate-{self._token}")
        self._leave_slot(result)
        if result is Retryable.OUTAGE:
            await self._followed.note(STORAGE_NOTE)
        if not isinstance(result, Outcome):
            raise Setback
        await self._followed.publish(
            Verdict(
                job_id=job.job_id,
                attempt=job.attempt,
                outputs=result.outputs,
                code=result.code,
                notices=result.notices,
            )
        )

    async def _confirm_cancel(self) -> None:
        job = self._followed.job
        self._leave_slot()
        await self._context.remove(job.outputs_folder)
        if job.part and job.deleted and not self._job.deleted:
            # It may have written since the library cleared up, and only we still know where.
            await self._context.remove(approved_folder(self._job))
        await self._followed.publish(Status(job_id=job.job_id, state=State.CANCELLED))
        log.info("cancel_confirmed", job_id=job.job_id, trace_id=job.trace_id)

    def _leave_slot(self, result: Outcome | Retryable | None = None) -> None:
        """A file that is refused at once says nothing of how long the work takes."""
        finished = isinstance(result, Outcome) and not result.code
        self._context.scheduler.leave(self._job.job_id, finished=finished)
