"""A child process that cannot outlive us."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from streams.process.fork import Fork


def when_we_end(script: str, *arguments: str | Path) -> subprocess.Popen[bytes]:
    """A shell that runs the script when this process ends, or earlier at its `communicate`."""
    # The read returns when our end of the pipe closes, which not even kill -9 can prevent.
    return subprocess.Popen(
        ["/bin/sh", "-c", f"trap '' HUP INT TERM; read _; {script}", "onetake-guard", *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        process_group=0,
    )


class Child:
    """Runs in a process group of its own, so Ctrl-C reaches us alone and we choose the order.

    A function is run in a fork. Ask `can_fork` first.
    """

    process: subprocess.Popen[bytes] | Fork

    def __init__(
        self,
        command: Sequence[str | Path] | Callable[[], None],
        log: Path,
        env: Mapping[str, str] | None = None,
        pass_fds: Sequence[int] = (),
    ) -> None:
        self.log = log
        log.parent.mkdir(parents=True, exist_ok=True)
        with log.open("ab") as output:
            self._guard = when_we_end("kill -KILL 0")
            self._log_start = output.tell()
            if callable(command):
                env = os.environ if env is None else env
                self.process = Fork(command, output.fileno(), env, pass_fds, self._guard.pid)
                return
            self.process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=env,
                pass_fds=pass_fds,
                process_group=self._guard.pid,
            )

    @property
    def pid(self) -> int:
        return self.process.pid

    @property
    def running(self) -> bool:
        return self.process.poll() is None

    def output(self) -> str:
        """What this process has written, without what earlier ones left in the same log."""
        with self.log.open("rb") as log:
            log.seek(self._log_start)
            return log.read().decode(errors="replace")

    def send(self, number: signal.Signals) -> None:
        self.process.send_signal(number)

    def stop(self, grace_seconds: float) -> int:
        """Ask the process to end, kill what is left of it after the grace, and give its status."""
        if grace_seconds > 0:
            self.send(signal.SIGTERM)
        return self.reap(grace_seconds)

    def reap(self, patience_seconds: float = 0) -> int:
        """Wait for the process, then kill it and everything that it started."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(patience_seconds)
        if self._guard.returncode is None:
            os.killpg(self._guard.pid, signal.SIGKILL)
            self._guard.communicate()
        return self.process.wait()
