"""What the worker asks of a child, and what comes back."""

from enum import StrEnum, auto
from pathlib import Path
from typing import NamedTuple

from processors.storage import Storage
from schemas.children import Parts
from schemas.codes import Code
from schemas.events import Output
from schemas.notices import Notice
from schemas.stored.job import Job


class WorkRequest(NamedTuple):
    """Render the job or, if it awaits the gate, check its outputs."""

    job: Job
    storage: Storage
    scratch_name: str
    destination: str
    memory_bytes: int
    """What the child may use without asking."""
    yields_cpu: bool

    @property
    def scratch(self) -> Path:
        return self.storage.scratch() / self.scratch_name


class Outcome(NamedTuple):
    """Stored outputs, the parts that the job splits into, or the code that it fails with."""

    outputs: tuple[Output, ...] = ()
    code: Code | None = None
    notices: tuple[Notice, ...] = ()
    parts: Parts | None = None
    source_version: str | None = None


class Retryable(StrEnum):
    """A failure that says nothing about the job's files, so another try may succeed."""

    OUTAGE = auto()
    CRASH = auto()
    NO_ROOM = auto()
    """It needs memory that other jobs have."""
