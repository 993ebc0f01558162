"""The policy that a job was accepted under. Stored once per partition, and shared by its rows."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Literal, Self

from pydantic import Field, ValidationError

from schemas.base import Contract, digest
from schemas.formats import FileFormat
from schemas.off_peak import OffPeak
from schemas.operations import OPERATIONS
from schemas.operations.base import Offer, Plan
from schemas.policies import LOCAL, is_pull
from schemas.states import State


class OperationPolicy(Contract):
    deadline_seconds: float
    stall_seconds: dict[State, float]
    validation_seconds: float | None = None
    """Unset, the workflow's."""
    slot: str | None = None
    """Unset, the operation's name."""
    offer: dict[str, Any] | None = None
    """Parsed on first use, so that no restore depends on an operation's present rules."""


class StepPolicy(Contract):
    name: str
    policy: "PolicySnapshot"
    operation: str | None = None
    source: str | None = None
    """The step whose output it reads."""
    takes_source: bool
    options: dict[str, Any]
    optional: bool


class PolicySnapshot(Contract):
    v: Literal[2] = 2
    id: str = ""
    workflow: str
    capability_version: str
    storage_url: str
    retention_days: float

    executor: str
    provider: dict[str, Any] | None = None
    """Its table, without secrets: see `schemas.provider_terms`."""
    dispatch: bool
    gated: bool
    outputs: tuple[FileFormat, ...] = ()
    """What the gate accepts from a job without a plan. Empty, any picture or video."""
    publish: bool
    visibility: Literal["public", "private"] = "public"
    priority: str
    off_peak: OffPeak | None = None
    max_attempts: int
    heartbeat_seconds: float | None = None
    retry_seconds: float = 0
    enforce_percent: float
    validation_seconds: float
    cancel_retry_seconds: float
    cancel_abandon_seconds: float

    default_operation: str | None = None
    operations: dict[str, OperationPolicy]
    other_operations: OperationPolicy
    """For those of the user's own, of which onetake knows only the name."""

    intermediate: bool = False
    """As a step, its outputs are only for later steps."""
    reads_intermediate: bool = False

    steps: dict[str, StepPolicy] = Field({})
    slots: dict[str, str] = Field({})
    """Where a pipeline publishes, by each step's path: its name, after those of outer steps."""

    def named(self) -> Self:
        """With an id taken from the content. It is stored, so a later release need not agree."""
        return self.model_copy(update={"id": digest(self.model_dump_json().encode())})

    def of(self, operation: str | None) -> OperationPolicy:
        return self.operations.get(operation or "") or self.other_operations

    def validation_for(self, operation: str | None) -> float:
        return self.of(operation).validation_seconds or self.validation_seconds

    def slot_for(self, operation: str | None) -> str | None:
        """Where the library publishes the result, if it does."""
        return (self.of(operation).slot or operation) if self.publish and self.gated else None

    def offer(self, operation: str | None) -> Offer | None:
        return self._offers.get(operation or "")

    def plan(self, operation: str | None, options: Mapping[str, Any] | None) -> Plan | None:
        """None for an operation of the user's own, and for options that make no plan."""
        return self._plan(operation, options) if options else self._plans.get(operation or "")

    def _plan(self, operation: str | None, options: Mapping[str, Any]) -> Plan | None:
        offer = self.offer(operation)
        try:
            return offer.plan(options) if offer else None
        except (ValidationError, TypeError):
            return None

    @cached_property
    def is_leased(self) -> bool:
        return self.executor == LOCAL or is_pull(self.executor)

    @cached_property
    def _plans(self) -> dict[str, Plan | None]:
        """Most jobs choose no options, and can share one plan."""
        return {operation: self._plan(operation, {}) for operation in self._offers}

    @cached_property
    def _offers(self) -> dict[str, Offer]:
        return {
            name: OPERATIONS[name].model_validate(each.offer, extra="ignore")
            for name, each in self.operations.items()
            if name in OPERATIONS and each.offer
        }
