"""What the worker and its children say to each other."""

import pickle
from enum import StrEnum, auto
from pathlib import Path
from typing import NamedTuple

from processors.storage import Storage
from schemas.codes import Code
from schemas.events import Output
from schemas.plans import Plan

LENGTH_BYTES = 4


class Order(NamedTuple):
    """Make a plan's outputs or, given `to_check`, pass those through the gate."""

    job_id: str
    storage: Storage
    scratch_name: str
    plan: Plan | None
    sources: tuple[str, ...]
    destination: str
    niceness: int
    to_check: tuple[str, ...] | None = None
    generated: bool = False

    @property
    def scratch(self) -> Path:
        return self.storage.scratch() / self.scratch_name


class Outcome(NamedTuple):
    """A child's last word on the job: stored outputs, or why there are none."""

    outputs: tuple[Output, ...] = ()
    code: Code | None = None


class Setback(StrEnum):
    """A child's work ended with no word on the job."""

    OUTAGE = auto()
    CRASH = auto()


def framed(message: object) -> bytes:
    content = pickle.dumps(message)
    return len(content).to_bytes(LENGTH_BYTES) + content
