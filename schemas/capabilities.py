"""The capability document, and the one function that checks a request against it."""

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import Field, ValidationError

from schemas.base import Contract, faults
from schemas.codes import Code
from schemas.events import JobRequest
from schemas.offers import Offer, Operation
from schemas.plans import Options


class OperationCapability(Offer):
    options: tuple[str, ...] = Field(description="The keys that `options` may have.")


class WorkflowCapability(Contract):
    default_operation: str | None
    operations: dict[str, OperationCapability | None] = Field(
        description="Null for an operation whose source and options onetake does not check."
    )
    deadline_seconds: float
    needs_remote_id: bool


class Capabilities(Contract):
    """What one account may ask for."""

    version: str
    workflows: dict[str, WorkflowCapability]


class FieldError(Contract):
    field: str
    code: Code
    message: str


def check_request(request: JobRequest, capabilities: Capabilities) -> list[FieldError]:
    """Everything that is wrong with a request. An empty list means that it is accepted."""
    errors = list(_workflow_errors(request, capabilities))
    if request.capability_version not in (None, capabilities.version):
        message = "The choices on offer have changed since this version."
        errors.insert(0, _error("capability_version", message, Code.CAPABILITIES_CHANGED))
    return errors


def _workflow_errors(request: JobRequest, capabilities: Capabilities) -> Iterator[FieldError]:
    workflow = capabilities.workflows.get(request.workflow)
    if workflow is None:
        yield _error("workflow", _one_of(capabilities.workflows), Code.UNKNOWN_WORKFLOW)
        return
    operation = request.operation or workflow.default_operation
    if workflow.operations and operation not in workflow.operations:
        yield _error("operation", _one_of(workflow.operations), Code.UNSUPPORTED_OPERATION)
        return
    offer = workflow.operations.get(operation or "")
    longest = (offer and offer.deadline_seconds) or workflow.deadline_seconds
    if request.deadline_seconds and request.deadline_seconds > longest:
        yield _error("deadline_seconds", f"At most {longest:g} seconds.", Code.DEADLINE_TOO_LONG)
    if workflow.needs_remote_id and request.remote_id is None:
        yield _error("remote_id", "Give the provider's id for the work.", Code.REMOTE_ID_MISSING)
    if offer:
        yield from _source_errors(len(request.sources), offer)
        yield from _option_errors(request.options or {}, offer)
        if operation == Operation.TEXT_TO_VIDEO and not (request.options or {}).get("prompt"):
            yield _error("options.prompt", "Describe the video to make.")


def _source_errors(count: int, offer: Offer) -> Iterator[FieldError]:
    if offer.inputs is None:
        if count:
            yield _error("source", "This operation takes no file.", Code.INVALID_SOURCE)
    elif not 1 <= count <= offer.inputs.max_files:
        most = offer.inputs.max_files
        message = "Give one file." if most == 1 else f"Give 1 to {most} files."
        yield _error("source", message, Code.INVALID_SOURCE)


def _option_errors(given: Mapping[str, Any], offer: OperationCapability) -> Iterator[FieldError]:
    if not given:
        return
    for name in given:
        if name not in offer.options:
            yield _error(f"options.{name}", f"Not an option here. {_one_of(offer.options)}")
    try:
        options = Options.model_validate({k: v for k, v in given.items() if k in offer.options})
    except ValidationError as error:
        yield from (_error(f"options.{name}", f"{fault}.") for name, fault in faults(error))
        return
    choices = {
        "aspect_ratio": offer.aspect_ratios,
        "fit": offer.fits,
        "audio": offer.audio,
        "quality": tuple(profile.name for profile in offer.quality_profiles),
    }
    for name, allowed in choices.items():
        if getattr(options, name) not in (None, *allowed):
            yield _error(f"options.{name}", _one_of(allowed))
    seconds, duration = options.duration_seconds, offer.duration
    if seconds and duration and not duration.allows(seconds):
        in_range = f"Choose {duration.min_seconds:g} to {duration.max_seconds:g} seconds."
        listed = _one_of(tuple(f"{choice:g}" for choice in duration.choices))
        yield _error("options.duration_seconds", listed if duration.choices else in_range)


def _one_of(allowed: tuple[str, ...] | Mapping[str, object]) -> str:
    return f"Choose one of: {', '.join(allowed)}." if allowed else "None is offered."


def _error(field: str, message: str, code: Code = Code.INVALID_OPTIONS) -> FieldError:
    return FieldError(field=field, code=code, message=message)
