"""What a stand-in is told to do with a job, and what it remembers of one."""

import threading
import time
from dataclasses import dataclass, field
from typing import Any, NamedTuple

DROP = "drop"
"""Act on the request, then close the connection with no reply."""
HANG = "hang"
"""Neither act nor reply."""

ENDED = ("succeeded", "empty", "failed", "filtered", "cancelled", "aborted")


class Hold(threading.Event):
    """Act on the request, and reply once this is set."""


class Answer(NamedTuple):
    """Reply with this, and do not act. A bare number is an answer with that status."""

    status: int
    json: Any = None
    headers: dict | None = None


@dataclass
class Script:
    states: tuple | list = ("queued", "running", "succeeded")
    """One for each status read, and the last stays. One that is not ours is sent as it is."""
    seconds: float | None = None
    """If set, the job is in its first state until this long has passed, then in its last."""
    reply_seconds: float = 0
    """Between acting on any request and replying to it."""
    output_url: str | None = None
    output: bytes | None = None
    # For each route, what happens to its first calls. None lets one through.
    submit: list = field(default_factory=list)
    status: list = field(default_factory=list)
    result: list = field(default_factory=list)
    cancel: list = field(default_factory=list)
    download: list = field(default_factory=list)


class Call(NamedTuple):
    route: str
    at: float
    path: str
    headers: dict
    body: Any


@dataclass
class Work:
    id: str
    tag: str
    script: Script
    video: bytes
    began: float = field(default_factory=time.time)
    reads: int = 0
    forced: str | None = None
    """Set it to move the job to a state, whatever its script says."""
    deleted: bool = False

    @property
    def state(self):
        states, seconds = self.script.states, self.script.seconds
        if self.forced:
            return self.forced
        if seconds is not None:
            return states[0 if time.time() < self.began + seconds else -1]
        return states[min(max(self.reads - 1, 0), len(states) - 1)]

    @property
    def ended(self):
        return self.state in ENDED

    def stop(self):
        if not self.ended:
            self.forced = "cancelled"
