"""What can be read from one job's row, and from those of its steps or parts."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from schemas.base import Millis
from schemas.codes import Code
from schemas.states import OPEN_STATES, CancelState, State
from schemas.stored.job import Job

_STATE_NAMES = frozenset(State)


@dataclass
class Case:
    job: Job
    now: Millis
    weight: float = 1
    """How many jobs this one stands for, where only the newest were read."""
    spoke_unknown_state: bool = False
    step: str | None = None
    """Of a step: its name, after those of outer steps."""
    children: Sequence["Case"] = ()
    """A pipeline's steps. Of a split job that has stopped moving, the part that it waits for."""

    @cached_property
    def workers(self) -> list["Case"]:
        """The jobs that have an executor: this one or, of a pipeline, its innermost steps."""
        if not self.job.is_pipeline:
            return [self]
        return [worker for step in self.children for worker in step.workers]

    @cached_property
    def culprit(self) -> "Case":
        """The step or part behind its trouble. With none, the job itself."""
        if not self.job.is_pipeline:
            return self.children[0] if self.children else self
        step = max(filter(self._is_held_up_by, self.children), key=self._blame, default=None)
        return step.culprit if step else self

    def _is_held_up_by(self, step: "Case") -> bool:
        if self.failed:
            return bool(self.job.step_code) and self.job.step_code == step.cause_code
        if not self.timed_out:
            return step.stuck
        # The step that was cut may have had little time, because its source took most of it.
        sources = {each.source for each in self.job.policy.steps.values()}
        return step.timed_out or (step.succeeded and step.name in sources)

    def _blame(self, step: "Case") -> tuple[bool, bool, float]:
        required = not self.job.policy.steps[step.name].optional
        if self.failed:
            return required, step.troubled, -step.job.entered_at
        return step.stalled_there and not step.succeeded, required, step.seconds

    @property
    def name(self) -> str:
        return self.job.parent.name if self.job.parent else ""

    @property
    def cause_code(self) -> str | None:
        return self.job.step_code or self.job.code

    @cached_property
    def stays(self) -> dict[State, tuple[Millis, Millis]]:
        """When the job entered and left each open state. Time held for off-peak is left out."""
        job = self.job
        steps = [step for step in job.history if step.what in _STATE_NAMES]
        ends = [step.at for step in steps[1:]] + [self.now]
        return {
            State(step.what): (min(max(step.at, job.not_before or 0), end), end)
            for step, end in zip(steps, ends, strict=True)
            if step.what in OPEN_STATES
        }

    def seconds_in(self, state: State) -> float:
        began, ended = self.stays.get(state, (0, 0))
        return (ended - began) / 1000

    def since_upload(self, at: Millis) -> float:
        return max(0, at - self.job.uploaded_at) / 1000

    @property
    def seconds(self) -> float:
        return self.since_upload(self.job.entered_at if self.job.ended else self.now)

    @property
    def last_state(self) -> State:
        """Where the job is, or was when it ended or passed its deadline."""
        until = self.job.deadline_at if self.job.overdue else float("inf")
        entered = [state for state, (began, _) in self.stays.items() if began <= until]
        return entered[-1] if entered else State.QUEUED

    @property
    def succeeded(self) -> bool:
        return self.job.state is State.SUCCEEDED

    @property
    def failed(self) -> bool:
        return self.job.state is State.FAILED

    @property
    def timed_out(self) -> bool:
        cut = self.job.state is State.CANCELLED and self.job.code == Code.CLIENT_DEADLINE
        return cut or self.job.overdue

    @property
    def stalled_there(self) -> bool:
        """It stalled in its last state, and its progress has not risen since."""
        job = self.job
        if job.is_pipeline:
            cut = (step for step in self.children if job.ended and not step.has_result)
            return self.stalled_now or any(step.stalled_there for step in cut)
        stalls = (
            step.at
            for step in job.history
            if (step.what, step.detail) == ("stalled", self.last_state)
        )
        return self.stalled_now or any(at > (job.progressed_at or 0) for at in stalls)

    @property
    def has_result(self) -> bool:
        return self.succeeded or self.failed

    @property
    def stuck(self) -> bool:
        return self.stalled_there and not (self.timed_out or self.has_result)

    @property
    def stalled_now(self) -> bool:
        return self.job.stalled and not self.job.ended

    @property
    def run(self) -> tuple[Millis, Millis] | None:
        """When the executor was at work on it. The job of a dead one only looks `running`."""
        if State.RUNNING not in self.stays:
            return None
        began, ended = self.stays[State.RUNNING]
        fell_silent = self.last_state is State.RUNNING and self.stalled_there
        if fell_silent and self.finished_at is None:
            # A split job is not heard from itself. Its parts move its progress.
            moved_at = max(self.job.heard_at or 0, self.job.progressed_at or 0)
            return began, min(ended, max(began, moved_at))
        return began, ended

    @property
    def troubled(self) -> bool:
        if self.failed and self.job.is_pipeline and self.culprit is not self:
            return self.culprit.troubled  # Not if someone cancelled the step.
        return self.timed_out or self.stuck or self.failed

    @property
    def finished_at(self) -> Millis | None:
        """When the executor reported that it had finished, even if that came too late."""
        job, cancellation = self.job, self.job.cancellation
        if job.is_pipeline and self.has_result:
            times = (step.finished_at for step in self.children)
            return max(filter(None, times), default=job.entered_at)
        if job.is_pipeline:
            return None
        if job.gate_deadline_at:
            return self.stays[State.VALIDATING][0]
        if self.has_result:
            return job.entered_at
        if cancellation and cancellation.state is CancelState.TOO_LATE:
            return cancellation.settled_at
        return None


def count(cases: Iterable[Case]) -> int:
    return round(sum(case.weight for case in cases))


def percentile(cases: Iterable[Case], share: float, measure: Callable[[Case], float]) -> float:
    """The smallest value that this share of the jobs are at or under. 0 if there are none."""
    ordered = sorted((measure(case), case.weight) for case in cases)
    left = share * sum(weight for _, weight in ordered)
    for value, weight in ordered:
        if (left := left - weight) <= 1e-6:
            return value
    return 0
