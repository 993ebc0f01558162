"""A job while a decision is being made, and the few ways in which it can change."""

from msgspec.structs import replace

from processors.lifecycle.arrivals import Arrival, Decision, Emitted, rejection
from schemas.base import OPERATOR, Millis, to_datetime
from schemas.codes import Code
from schemas.emissions import CancelCommand, Emission, Publication, Reason, StartCommand, Transition
from schemas.states import TRANSITIONS, CancelState, State
from schemas.stored.job import Cancellation, HistoryEntry, Job

MAX_HISTORY = 24
"""Past this, only what can happen a fixed number of times is recorded."""


class JobUpdate:
    def __init__(self, job: Job, now: Millis) -> None:
        self.job = replace(job)
        self.now = now
        self.emitted: list[Emitted] = []
        self._original = job
        self._traceparent = job.traceparent

    def decision(self) -> Decision:
        job = self.job
        # An external executor's silence is no proof that its work has stopped.
        if job.lease and job.ended and not (job.cancel_unconfirmed and job.is_leased):
            job.lease = None
        return self._original if self.job == self._original else self.job, self.emitted

    def trace_under(self, cause: Arrival | None) -> None:
        """What is emitted from here on carries this event's trace, or else the upload's."""
        self._traceparent = (cause and cause.traceparent) or self.job.traceparent

    def emit(self, emission: Emission) -> None:
        self.emitted.append((emission, self._traceparent))

    def reject(self, arrival: Arrival, reason: Reason, detail: str) -> None:
        self.emit(rejection(reason, self.job.job_id, arrival.origin, detail))

    def record(self, at: Millis, what: str, detail: str | None = None) -> None:
        self.job.history += (HistoryEntry(at, what, detail),)

    def record_if_room(self, at: Millis, what: str, detail: str) -> None:
        if len(self.job.history) < MAX_HISTORY:
            self.record(at, what, detail)

    def move(
        self, to: State, at: Millis, code: str | None = None, seconds_to_queue: float | None = None
    ) -> None:
        """The only way to change state."""
        job = self.job
        came_from = job.state if job.number else None
        assert to in TRANSITIONS[came_from]
        at = max(at, job.entered_at)
        self.emit(
            Transition(
                job_id=job.job_id,
                number=job.number + 1,
                from_=came_from,
                to=to,
                code=code,
                at=to_datetime(at),
                seconds_in_state=max(0, at - job.waiting_since) / 1000,
                seconds_since_upload=(at - job.uploaded_at) / 1000,
                workflow=job.workflow,
                account=job.account,
                input_format=job.input_format,
                trace_id=self._traceparent[3:35],
                stalled=job.stalled,
                overdue=job.overdue,
                seconds_to_queue=seconds_to_queue,
                short_deadline_seconds=job.short_deadline_seconds,
                parent=job.parent.job_id if job.parent else None,
                part=job.part.index if job.part else None,
                step_code=job.step_code,
            )
        )
        job.state, job.code, job.entered_at, job.stalled = to, code, at, False
        job.number += 1
        self.record(at, to.value, code)

    def start(self) -> None:
        job = self.job
        job.started, job.retry_at = True, None
        self.emit(start_command(job))

    def next_attempt(self, attempt: int, at: Millis) -> None:
        job = self.job
        job.attempt, job.outputs = attempt, ()
        job.sequence = job.progress = job.lease = job.result = None
        self.record_if_room(at, "attempt", str(attempt))

    def cancel(self, at: Millis, code: Code, requested_by: str) -> None:
        """End the job and ask for its work to stop, in the same decision."""
        finished = self.job.awaits_gate
        self.move(State.CANCELLED, at, code.value)
        if self.job.awaits_children:
            self.job.cancellation = Cancellation(CancelState.REQUESTED, self.now, requested_by)
            if self.job.parts:
                self.send_cancel()  # It had a start command, and may have no part to cancel.
            return
        if not self.job.started:
            self.job.cancellation = Cancellation(CancelState.REQUESTED, self.now, requested_by)
            self.settle_cancel(CancelState.CONFIRMED, at, "never started")
            return
        self.pursue_cancel(requested_by)
        if finished:
            self.settle_cancel(CancelState.TOO_LATE, at)
        else:
            self.confirm_if_unheld(at)

    def stop_children(self, requested_by: str) -> None:
        """For a job that has failed. Its cancel stands until none of them may be running."""
        if any(each.may_be_running for each in self.job.children):
            self.job.cancellation = Cancellation(CancelState.REQUESTED, self.now, requested_by)

    def confirm_if_unheld(self, at: Millis) -> None:
        """Nobody can take an ended job, so there is no answer to wait for."""
        if self.job.is_leased and not self.job.lease:
            self.settle_cancel(CancelState.CONFIRMED, at, "no worker had it")

    def pursue_cancel(self, requested_by: str) -> None:
        self.job.cancellation = Cancellation(CancelState.REQUESTED, self.now, requested_by)
        self.send_cancel()

    def send_cancel(self) -> None:
        job, old = self.job, self.job.cancellation
        assert old is not None
        job.cancellation = replace(old, commands_sent=old.commands_sent + 1, last_sent_at=self.now)
        self.tell_to_stop()

    def tell_to_stop(self) -> None:
        job = self.job
        attempt = job.attempt if job.is_leased_by_status else None
        self.emit(
            CancelCommand(
                job_id=job.job_id, executor=job.executor, remote_id=job.remote_id, attempt=attempt
            )
        )

    def settle_cancel(self, state: CancelState, at: Millis, remark: str | None = None) -> None:
        old = self.job.cancellation
        assert old is not None
        at = max(at, self.job.entered_at)
        self.job.cancellation = replace(old, state=state, settled_at=at)
        self.record(at, "cancel", f"{state}: {remark}" if remark else state.value)

    def publish(self) -> None:
        job = self.job
        if job.asset and job.slots:
            self.emit(
                Publication(
                    v=2 if job.policy.visibility == "private" else 1,
                    account=job.account or OPERATOR,
                    asset=job.asset,
                    slot=job.slots[0],
                    job_id=job.job_id,
                    workflow=job.workflow,
                    operation=job.operation,
                    sources=job.sources,
                    filename=job.filename,
                    outputs=job.outputs,
                    uploaded_at=job.uploaded_at,
                    approved_at=job.entered_at,
                    private=job.policy.visibility == "private" or None,
                )
            )


def start_command(job: Job) -> StartCommand:
    return StartCommand(
        job_id=job.job_id,
        executor=job.executor,
        attempt=job.attempt,
        deadline_at=to_datetime(job.deadline_at),
        workflow=job.workflow,
        source=job.source,
        operation=job.operation,
        options=job.options or {},
        capability_version=job.policy.capability_version,
        plan=job.plan,
        output_prefix=job.output_prefix,
    )
