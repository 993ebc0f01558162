"""One process of the stack, started again whenever it dies or stops answering."""

import os
import shutil
import time
from collections.abc import Callable
from contextlib import closing, suppress
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException

from schemas.backoff import Backoff
from streams.process.child import Child

Say = Callable[[str], None]

_RESTARTS = Backoff(0.25, 30)
_STEADY_SECONDS = 30
_STARTUP_SECONDS = 300
_PROBE_SECONDS = 2
_PROBES_UNTIL_WEDGED = 12
_LONGEST_PAUSE_SECONDS = 5
_MAX_LOG_BYTES = 64 * 2**20


class Service:
    def __init__(self, name: str, launch: Callable[[], Child], say: Say) -> None:
        self.name = name
        self.failures = 0
        """How many times in a row it has died soon after starting."""
        self._launch = launch
        self._say = say
        self._start()

    def _start(self) -> None:
        self.child = self._launch()
        self._started_at = time.monotonic()
        self._restart_at: float | None = None

    @property
    def awaits_restart(self) -> bool:
        return self._restart_at is not None

    def tend(self) -> None:
        now = time.monotonic()
        if self._restart_at is not None:
            if now >= self._restart_at:
                self._restart()
        elif fault := self._fault():
            self.child.reap()
            self.failures = 1 if now - self._started_at > _STEADY_SECONDS else self.failures + 1
            self._schedule_restart(fault)
        self._rotate_log()

    def _restart(self) -> None:
        try:
            self._start()
        except OSError as error:
            self.failures += 1
            self._schedule_restart(f"could not be started ({error.strerror})")

    def _schedule_restart(self, fault: str) -> None:
        pause = _RESTARTS.wait(self.failures - 1)
        self._restart_at = time.monotonic() + pause
        self._say(f"{self.name} {fault}; restarting in {pause:g} s. See {self.child.log}")

    def _fault(self) -> str | None:
        status = self.child.process.poll()
        if status is None:
            return None
        return f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"

    def _rotate_log(self) -> None:
        """In place, because the process keeps the file open."""
        log = self.child.log
        if log.exists() and log.stat().st_size > _MAX_LOG_BYTES:
            # On a full disk, the room is worth more than the old lines.
            with suppress(OSError):
                shutil.copyfile(log, log.with_suffix(".log.1"))
            with suppress(OSError):
                os.truncate(log, 0)


class RoleService(Service):
    """A role also says whether it is live and ready."""

    def __init__(
        self,
        name: str,
        launch: Callable[[], Child],
        say: Say,
        address: str,
        wedged_seconds: float,
    ) -> None:
        self.address = address
        self._wedged_seconds = wedged_seconds
        self._startup_seconds: float = _STARTUP_SECONDS
        super().__init__(name, launch, say)

    def _start(self) -> None:
        super()._start()
        self._probe_at = self._started_at
        self._silent_at = self._started_at
        self._was_ready = False

    @property
    def ready(self) -> bool:
        ready = self.child.running and self._ask("/ready") == HTTPStatus.OK
        self._was_ready |= ready
        return ready

    def _fault(self) -> str | None:
        return super()._fault() or (None if self._is_live() else "is not live")

    def _is_live(self) -> bool:
        if time.monotonic() < self._probe_at:
            return True
        if not (self._was_ready or self.ready):
            # On a busy machine a start is slow, and starting over only makes it slower.
            self._probe_at = time.monotonic() + _PROBE_SECONDS
            if self._probe_at < self._started_at + self._startup_seconds:
                return True
        answer = self._ask("/live")
        now = time.monotonic()
        live = now < self._silent_at if answer is None else answer == HTTPStatus.OK
        pause = min(_LONGEST_PAUSE_SECONDS, self._wedged_seconds / _PROBES_UNTIL_WEDGED)
        self._probe_at = now + max(_PROBE_SECONDS, pause)
        if not (live or self._was_ready):
            self._startup_seconds *= 2
        return live

    def _ask(self, route: str) -> int | None:
        try:
            with closing(HTTPConnection(self.address, timeout=_PROBE_SECONDS)) as http:
                http.request("GET", route)
                response = http.getresponse()
                response.read()
        except (OSError, HTTPException):
            return None
        self._silent_at = time.monotonic() + self._wedged_seconds
        return response.status
