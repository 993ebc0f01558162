"""The rows of the job table."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import PlainSerializer, PlainValidator, ValidationInfo

from schemas.base import Contract, FormatVersion, Millis, digest
from schemas.events import Cancel, Output, Status, sources_of
from schemas.formats import InputFormat
from schemas.internal import Verdict
from schemas.plans import Plan, make_plan
from schemas.policies import Policy
from schemas.states import ENDINGS, UNCONFIRMED, CancelState, State


class Terms(Contract):
    """What a job was accepted under. Stored once per partition, and shared by its rows."""

    v: FormatVersion = 1
    workflow: str
    policy: Policy
    capability_version: str
    storage_url: str
    retention_days: float
    id: str = ""

    def named(self) -> "Terms":
        """With an id taken from the content. It is stored, so a later release need not agree."""
        return self.model_copy(update={"id": digest(self.model_dump_json().encode())})

    @cached_property
    def default_plans(self) -> dict[str | None, Plan]:
        """Filled as they are asked for: most jobs choose no options, and can share one plan."""
        return {}


def _terms_by_id(terms_id: str, info: ValidationInfo) -> Terms:
    assert info.context is not None
    terms: Terms = info.context[terms_id]
    return terms


_SharedTerms = Annotated[
    Terms,
    PlainValidator(_terms_by_id, json_schema_input_type=str),
    PlainSerializer(lambda terms: terms.id, return_type=str),
]


class Step(NamedTuple):
    """A line of a job's history: a state entered, or something else that happened to it."""

    at: Millis
    what: str
    """A state's name, or attempt, stalled, deadline_expired, cancel or note."""
    detail: str | None = None


@dataclass(frozen=True)
class Cancellation:
    state: CancelState
    requested_at: Millis
    requested_by: str
    commands_sent: int = 0
    last_sent_at: Millis | None = None
    settled_at: Millis | None = None


@dataclass(frozen=True)
class Held:
    """An event that came before its upload, or after a deadline that is still being judged."""

    at: Millis
    origin: tuple[str, int, int]
    traceparent: str | None = None
    status: Status | None = None
    cancel: Cancel | None = None
    verdict: Verdict | None = None


@dataclass(slots=True)
class Job:
    """A dataclass, checked by pydantic as it is read, because the table copies one per event."""

    v: FormatVersion
    job_id: str
    terms: _SharedTerms
    fingerprint: str
    traceparent: str
    state: State
    number: int
    uploaded_at: Millis
    entered_at: Millis
    deadline_at: Millis
    history: tuple[Step, ...]
    # What was asked for.
    account: str | None = None
    asset: str | None = None
    operation: str | None = None
    source: str | tuple[str, ...] | None = None
    options: dict[str, Any] | None = None
    retry_of: str | None = None
    input_format: InputFormat = InputFormat.UNKNOWN
    input_bytes: int | None = None
    # The work.
    not_before: Millis | None = None
    started: bool = False
    """The start command is out, or the work is known to be running without one."""
    attempt: int = 1
    sequence: int | None = None
    progress: float | None = None
    claim: str | None = None
    claimed_at: Millis | None = None
    remote_id: str | None = None
    remote_handle: str | None = None
    outputs: tuple[Output, ...] = ()
    gate_deadline_at: Millis | None = None
    """Set once the executor has reported success. From then on it is the job's deadline."""
    # How it is going, or how it ended.
    stalled: bool = False
    overdue: bool = False
    """The deadline passed while it was not enforced."""
    code: str | None = None
    cancellation: Cancellation | None = None
    held: tuple[Held, ...] = ()

    @property
    def policy(self) -> Policy:
        return self.terms.policy

    @property
    def workflow(self) -> str:
        return self.terms.workflow

    @property
    def executor(self) -> str:
        return self.terms.policy.executor

    @property
    def sources(self) -> tuple[str, ...]:
        return sources_of(self.source)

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
    def trace_id(self) -> str:
        return self.traceparent[3:35]

    @property
    def output_prefix(self) -> str:
        # With the upload time, an id that is used again after its retention gets a new folder.
        return f"{self.terms.storage_url}/outputs/{self.job_id}_{self.uploaded_at}/{self.attempt}/"

    @property
    def plan(self) -> Plan | None:
        """None for an operation of the user's own, for watched work and for a refused upload."""
        offer = self.policy.offer(self.operation)
        refused = self.history[0].what == State.FAILED
        if self.operation is None or offer is None or refused or not self.policy.dispatch:
            return None
        if self.options:
            return make_plan(self.operation, offer, self.options)
        plans = self.terms.default_plans
        if self.operation not in plans:
            plans[self.operation] = make_plan(self.operation, offer, {})
        return plans[self.operation]


@dataclass(frozen=True)
class Early:
    """Events for a job whose upload has not come."""

    v: FormatVersion
    kind: Literal["early"]
    job_id: str
    held: tuple[Held, ...]


class Settled(NamedTuple):
    """All that the table keeps in memory of a job that can no longer change."""

    fingerprint: str
