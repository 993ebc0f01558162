"""What a job keeps of its steps or parts, and what they keep of it."""

from typing import Any, Self

from pydantic import Field

from schemas.base import Contract, Millis
from schemas.events import Output
from schemas.notices import Notice
from schemas.states import ENDINGS, UNCONFIRMED, CancelState, State

MAX_PARTS = 1000


class Child(Contract):
    """A step or a part, as its own row stands. The two rows change in one transaction."""

    name: str = Field(description="A step's name, or a part's index.")
    job_id: str
    uploaded_at: Millis
    state: State = State.QUEUED
    code: str | None = None
    ended_at: Millis | None = None
    percent: int = 0
    stalled: bool = False
    gate_deadline_at: Millis | None = Field(None, description="Set once its result is in.")
    cancel: CancelState | None = None
    inputs: str | None = Field(None, description="Names all that a step's result depends on.")
    source_version: str | None = Field(None, description="If it read its parent's source.")
    reused: bool = False
    outputs: tuple[Output, ...] = ()
    result: dict[str, Any] | None = None
    notices: tuple[Notice, ...] = ()
    children: tuple[Self, ...] = Field((), description="Of a pipeline that has succeeded.")

    @property
    def ended(self) -> bool:
        return self.state in ENDINGS

    @property
    def succeeded(self) -> bool:
        return self.state is State.SUCCEEDED

    @property
    def may_be_running(self) -> bool:
        return not self.ended or self.cancel in UNCONFIRMED

    def without_results(self) -> Self:
        nothing = {"inputs": None, "result": None, "outputs": (), "notices": (), "children": ()}
        return self.model_copy(update=nothing)


class DeadlineOwner(Contract):
    """Whether a shared deadline is enforced is decided once, for the job that it came from."""

    job_id: str
    workflow: str
    enforce_percent: float


class Parent(Contract):
    job_id: str
    name: str = Field(description="Under which the parent knows this job.")
    root: str = Field(description="The ref of the outermost job, with which this one is deleted.")
    root_workflow: str
    deadline_of: DeadlineOwner | None = Field(None, description="Unset if it has its own.")


class Parts(Contract):
    """A job's work, split. Only the open parts are among its children, so the row stays small."""

    count: int
    layout: dict[str, Any] = Field(description="From which a part knows its share of the work.")
    created: int = 0
    succeeded: int = 0


class Part(Contract):
    index: int
    count: int
    layout: dict[str, Any]
    folder: str = Field(description="The parent's outputs folder, as a key in storage.")
