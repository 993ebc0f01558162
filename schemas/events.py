"""What producers and executors write: uploads, statuses and cancels."""

import json
import re
from typing import Annotated, Any

from pydantic import AfterValidator, AwareDatetime, BeforeValidator, Field
from pydantic_core import to_json

from schemas.base import (
    PRINTABLE,
    Account,
    Asset,
    Contract,
    Count,
    JobId,
    Location,
    Name,
    Seconds,
    digest,
)
from schemas.codes import Code
from schemas.formats import EXTENSIONS, InputFormat

MAX_EVENT_BYTES = 256 * 1024
MAX_OPTIONS_BYTES = 16 * 1024
MAX_OPTIONS_DEPTH = 16
MAX_SOURCES = 100
MAX_OUTPUTS = 64

_CODE = re.compile(r"[A-Za-z0-9_-]{1,64}")


def _nests_within(value: object, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return True
    inner = value.values() if isinstance(value, dict) else value
    return levels > 0 and all(_nests_within(each, levels - 1) for each in inner)


def _bounded_options(options: dict[str, Any]) -> dict[str, Any]:
    if not _nests_within(options, MAX_OPTIONS_DEPTH):
        raise ValueError(f"nested deeper than {MAX_OPTIONS_DEPTH} levels")
    try:
        ordered = json.dumps(options, allow_nan=False, ensure_ascii=False, sort_keys=True).encode()
    except ValueError:
        raise ValueError("holds a number or a character that JSON cannot carry") from None
    if len(ordered) > MAX_OPTIONS_BYTES:
        raise ValueError(f"larger than {MAX_OPTIONS_BYTES // 1024} KiB")
    # In key order, so that the same options give the same fingerprint however they were written.
    return dict(json.loads(ordered))


def _safe_code(code: object) -> str | None:
    """A code reaches users and logs, so free text is dropped; the status still counts."""
    if code is None:
        return None
    is_word = isinstance(code, str | int) and _CODE.fullmatch(str(code))
    return str(code) if is_word else Code.EXECUTOR_FAILED.value


def _known_format(name: object) -> InputFormat | None:
    return EXTENSIONS.get(name.lower()) if isinstance(name, str) else None


Source = Location | Annotated[tuple[Location, ...], Field(min_length=1, max_length=MAX_SOURCES)]
RemoteId = Annotated[str, Field(pattern=PRINTABLE, max_length=512)]
Attempt = Annotated[int, Field(ge=1, le=1_000_000)]
Requester = Annotated[str, Field(pattern=PRINTABLE, max_length=160)]
_Options = Annotated[dict[str, Any], AfterValidator(_bounded_options)]
_Format = Annotated[InputFormat | None, BeforeValidator(_known_format)]


class JobRequest(Contract):
    """What is asked for. Over HTTP, this is the body of a submission."""

    workflow: Name
    source: Source | None = Field(None, description="A list for stills.")
    asset: Asset | None = None
    operation: Name | None = None
    options: _Options | None = None
    deadline_seconds: Seconds | None = Field(None, description="At most the policy's.")
    capability_version: Name | None = None
    retry_of: JobId | None = None
    submitted_at: AwareDatetime | None = None
    remote_id: RemoteId | None = Field(None, description="Work that the producer started itself.")

    @property
    def sources(self) -> tuple[str, ...]:
        return sources_of(self.source)


class Upload(JobRequest):
    """Asks for a job. Sending it again changes nothing."""

    job_id: JobId
    account: Account | None = None
    input_bytes: Count | None = Field(None, description="The source's size, for diagnosis.")

    def fingerprint(self) -> str:
        """Names the content. What a retry may restamp, such as its time, is left out."""
        content = (
            self.workflow,
            self.sources,
            self.account,
            self.asset,
            self.operation,
            self.options or None,
            self.deadline_seconds,
            self.retry_of,
            self.remote_id,
        )
        return digest(to_json(content))


class Output(Contract):
    """A file that a job made. The gate measures all but its location for itself."""

    location: Location
    format: Name | None = None
    width: Count | None = None
    height: Count | None = None
    bytes: Count | None = None
    sha256: Name | None = None
    duration_seconds: float | None = None


class Status(Contract):
    """An executor's report on a job."""

    job_id: JobId
    state: str = Field(description="In any letter case.")
    attempt: Attempt | None = Field(None, description="Absent means the current one.")
    sequence: Count | None = Field(None, description="Orders the reports of one attempt.")
    progress: float | None = Field(None, ge=0, le=1)
    code: Annotated[str | None, BeforeValidator(_safe_code)] = None
    outputs: Annotated[tuple[Output, ...], Field(max_length=MAX_OUTPUTS)] | None = None
    input_format: _Format = None
    input_bytes: Count | None = None


class Cancel(Contract):
    """Asks that a job be ended and its work stopped."""

    job_id: JobId
    requested_by: Requester | None = None


def sources_of(source: Source | None) -> tuple[str, ...]:
    return (source,) if isinstance(source, str) else source or ()
