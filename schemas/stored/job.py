"""The rows of the job table.

They are msgspec structs, because the table copies, compares and stores one for every event.
"""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from msgspec import Struct, field

from schemas.base import Millis, to_millis
from schemas.children import Child, Parent, Part, Parts
from schemas.codes import Code
from schemas.events import Cancel, Output, Status, sources_of
from schemas.formats import InputFormat
from schemas.holdings import job_ref
from schemas.internal import Verdict
from schemas.notices import Notice
from schemas.operations.base import Plan
from schemas.policies import is_external
from schemas.states import ENDINGS, UNCONFIRMED, CancelState, State
from schemas.stored.policy import PolicySnapshot, StepPolicy


class HistoryEntry(Struct, frozen=True, array_like=True, gc=False):
    """A line of a job's history: a state entered, or something else that happened to it."""

    at: Millis
    what: str
    """A state's name, or one of the words of `JobEvent.what`."""
    detail: str | None = None


class Cancellation(Struct, frozen=True, omit_defaults=True, gc=False):
    state: CancelState
    requested_at: Millis
    requested_by: str
    commands_sent: int = 0
    last_sent_at: Millis | None = None
    settled_at: Millis | None = None


class Lease(Struct, frozen=True, omit_defaults=True, gc=False):
    """Who is rendering or checking the job, and until when unless it is heard from."""

    holder: str
    millis: int
    until: Millis
    missed: int = 0
    """How often the table has found the holder silent since the lease was last renewed."""
    late: int = 0
    """By how many milliseconds the last of those looks came late."""
    silent: bool = False
    """It has run out, and ends once an API process says that the holder could have reached it."""
    unanswered: bool = False
    """A pull worker has sent no status yet, so it may never have learned of the lease."""
    worker: str | None = None


class HeldEvent(Struct, frozen=True, omit_defaults=True):
    """An event that came before its upload, or after a deadline that is still being judged."""

    at: Millis
    origin: tuple[str, int, int]
    traceparent: str | None = None
    status: Status | None = None
    cancel: Cancel | None = None
    verdict: Verdict | None = None


class Job(Struct, kw_only=True, omit_defaults=True, gc=False):
    """Every field's value is immutable, so a shallow copy is a whole one."""

    v: Literal[1, 2]
    """2 once it is deleted."""
    job_id: str
    policy: PolicySnapshot = field(name="terms")
    """Stored as its id."""
    fingerprint: str
    traceparent: str
    state: State
    number: int
    uploaded_at: Millis
    entered_at: Millis
    deadline_at: Millis
    history: tuple[HistoryEntry, ...]
    # What was asked for.
    account: str | None = None
    asset: str | None = None
    operation: str | None = None
    source: str | tuple[str, ...] | None = None
    options: dict[str, Any] | None = None
    retry_of: str | None = None
    input_format: InputFormat = InputFormat.UNKNOWN
    input_bytes: int | None = None
    source_version: str | None = None
    """Of sources that can be replaced: the one that its result, or its children's, is made from."""
    filename: str | tuple[str, ...] | None = None
    metadata: dict[str, Any] | None = None
    # The work.
    not_before: Millis | None = None
    started: bool = False
    """The start command is out, or the work is known to be running without one."""
    attempt: int = 1
    retry_at: Millis | None = None
    """When this attempt may start, if it is still waiting after the last one."""
    sequence: int | None = None
    progress: float | None = None
    progressed_at: Millis | None = None
    """When `progress` last rose."""
    heard_at: Millis | None = None
    """The executor's latest status or heartbeat."""
    lease: Lease | None = None
    claim: str | None = None
    """Who may submit the job to its provider. It never expires, so nobody submits again."""
    claimed_at: Millis | None = None
    deadline_is_firm: bool = False
    """When it was claimed, its workflow enforced every deadline, so the provider may be told."""
    remote_id: str | None = None
    remote_handle: str | None = None
    outputs: tuple[Output, ...] = ()
    result: dict[str, Any] | None = None
    gate_deadline_at: Millis | None = None
    """Set once the executor has reported success. From then on it is the job's deadline."""
    # How it is going, or how it ended.
    stalled: bool = False
    overdue: bool = False
    """The deadline passed while it was not enforced."""
    code: str | None = None
    notices: tuple[Notice, ...] = ()
    """One with the code that the job failed with takes the place of that code's sentence."""
    cancellation: Cancellation | None = None
    held: tuple[HeldEvent, ...] = ()
    # As a step or a part.
    parent: Parent | None = None
    part: Part | None = None
    reuses: str | None = None
    """The ref of the earlier step whose result it took over."""
    # With steps or parts.
    children: tuple[Child, ...] = ()
    parts: Parts | None = None
    step_code: str | None = None
    """The code of the step that failed it."""
    awaits_reuse: bool = False
    """The pipeline that it retries has yet to say what it has."""
    earlier: tuple[Child, ...] = ()
    """That pipeline's steps, until ours of the same names are decided."""

    @property
    def ref(self) -> str:
        return job_ref(self.job_id, self.uploaded_at)

    @property
    def is_pipeline(self) -> bool:
        return bool(self.policy.steps)

    @property
    def awaits_children(self) -> bool:
        """Its work lies with its steps or parts, and no executor has anything to do for it."""
        return self.parts.succeeded < self.parts.count if self.parts else self.is_pipeline

    @property
    def has_family(self) -> bool:
        return self.parent is not None or self.parts is not None or self.is_pipeline

    def child(self, name: str) -> Child | None:
        return next((each for each in self.children if each.name == name), None)

    def made_by_steps(self) -> Iterator[tuple[str, StepPolicy, Child]]:
        """Each step that succeeded, with its path. Those of an inner pipeline stand for it."""
        return _made_by_steps(self.policy, self.children, "")

    @property
    def is_gated(self) -> bool:
        return self.policy.gated and self.part is None

    @property
    def slots(self) -> tuple[str, ...]:
        """Where its success is published. A step's is published by its pipeline."""
        if self.parent or not self.asset:
            return ()
        slot = self.policy.slot_for(self.operation)
        return (slot,) if slot else tuple(self.policy.slots.values())

    @property
    def workflow(self) -> str:
        return self.policy.workflow

    @property
    def executor(self) -> str:
        return self.policy.executor

    @property
    def sources(self) -> tuple[str, ...]:
        return sources_of(self.source)

    @property
    def filenames(self) -> tuple[str, ...]:
        return sources_of(self.filename)

    @property
    def deleted(self) -> bool:
        """It has lost its account and names, and is kept only until its work has stopped."""
        return self.v == 2

    @property
    def ended(self) -> bool:
        return self.state in ENDINGS

    @property
    def awaits_gate(self) -> bool:
        return self.state is State.VALIDATING and self.gate_deadline_at is not None

    @property
    def cancel_unconfirmed(self) -> bool:
        return self.cancellation is not None and self.cancellation.state in UNCONFIRMED

    @property
    def waiting_since(self) -> Millis:
        """When the time in this state began to count: a held job's begins with its window."""
        return max(self.entered_at, self.not_before or 0) if self.number == 1 else self.entered_at

    @property
    def still_since(self) -> Millis:
        """When the job last moved: to another state, or on in its progress."""
        return max(self.waiting_since, self.progressed_at or 0)

    @property
    def is_leased(self) -> bool:
        """Whether its attempts run only under a lease, so that with none nothing is running."""
        return self.policy.is_leased

    @property
    def is_leased_by_status(self) -> bool:
        """Whether its executor reads Kafka, and holds an attempt by reporting on it."""
        return self.policy.heartbeat_seconds is not None and is_external(self.executor)

    @property
    def never_got_a_worker(self) -> bool:
        waited_in_vain = self.code == Code.CLIENT_DEADLINE and self.number == 2
        return self.is_leased and waited_in_vain and self.heard_at is None

    @property
    def short_deadline_seconds(self) -> float | None:
        """The deadline that the upload asked for, if its workflow allows more."""
        millis = self.deadline_at - self.uploaded_at
        allowed = to_millis(self.policy.of(self.operation).deadline_seconds)
        return millis / 1000 if millis < allowed else None

    @property
    def stall_seconds(self) -> float | None:
        if self.part and self.state is State.QUEUED:
            return None  # Parts wait their turn. If none moves, their parent stalls.
        return self.policy.of(self.operation).stall_seconds.get(self.state)

    @property
    def trace_id(self) -> str:
        return self.traceparent[3:35]

    @property
    def outputs_folder(self) -> str:
        # With the upload time, an id that is used again after its retention gets a new folder.
        return f"outputs/{self.ref}/"

    @property
    def output_prefix(self) -> str:
        return f"{self.policy.storage_url}/{self.outputs_folder}{self.attempt}/"

    @property
    def plan(self) -> Plan | None:
        """None for an operation of the user's own, for watched work and for a refused upload."""
        refused = self.history[0].what == State.FAILED
        if refused or not self.policy.dispatch:
            return None
        return self.policy.plan(self.operation, self.options)


def _made_by_steps(
    policy: PolicySnapshot, children: tuple[Child, ...], above: str
) -> Iterator[tuple[str, StepPolicy, Child]]:
    succeeded = {each.name: each for each in children if each.succeeded}
    for name, step in policy.steps.items():
        if name in succeeded and step.policy.steps:
            yield from _made_by_steps(step.policy, succeeded[name].children, f"{above}{name}.")
        elif name in succeeded:
            yield above + name, step, succeeded[name]


class EarlyEvents(Struct, frozen=True):
    """Events for a job whose upload has not come."""

    v: Literal[1]
    kind: Literal["early"]
    job_id: str
    held: tuple[HeldEvent, ...]


class DeletedJob(Struct, frozen=True):
    """Keeps the id taken. Its fingerprint and its expiry are in the record's header."""

    v: Literal[2]
    kind: Literal["deleted"]


class Settled(NamedTuple):
    """All that the table keeps in memory of a job that can no longer change."""

    fingerprint: str
    deleted: bool = False
    """True only in the decision that deletes it."""
