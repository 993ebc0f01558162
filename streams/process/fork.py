"""A child that runs a function of ours, and so shares the memory of all that we have loaded."""

import atexit
import gc
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NoReturn

_SELF = Path("/proc/self")
_POLL_SECONDS = 0.01


def can_fork() -> bool:
    """Only on Linux, and with no other thread, which might hold a lock."""
    return sys.platform == "linux" and len(list(_SELF.glob("task/*"))) == 1


class Fork:
    """Like a `subprocess.Popen`, in what it inherits and in the methods that it has."""

    def __init__(
        self,
        main: Callable[[], None],
        output: int,
        env: Mapping[str, str],
        pass_fds: Sequence[int],
        process_group: int,
    ) -> None:
        self.returncode: int | None = None
        gc.freeze()  # A collection would write to every page, and so copy it.
        # Until the child has let go of our handlers, a signal would unwind our stack in it.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        try:
            self.pid = os.fork()
            if self.pid == 0:
                try:
                    os.setpgid(0, process_group)
                    _let_go(output, dict(env), pass_fds)
                    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
                    _run(main)
                finally:
                    os._exit(1)
            os.setpgid(self.pid, process_group)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def poll(self) -> int | None:
        if self.returncode is None and (ended := os.waitpid(self.pid, os.WNOHANG))[0]:
            self.returncode = os.waitstatus_to_exitcode(ended[1])
        return self.returncode

    def wait(self, timeout: float = float("inf")) -> int:
        give_up_at = time.monotonic() + timeout
        while (status := self.poll()) is None:
            if time.monotonic() > give_up_at:
                raise subprocess.TimeoutExpired("fork", timeout)
            time.sleep(_POLL_SECONDS)
        return status

    def send_signal(self, number: int) -> None:
        if self.poll() is None:
            os.kill(self.pid, number)

    def kill(self) -> None:
        self.send_signal(signal.SIGKILL)


def _let_go(output: int, env: Mapping[str, str], pass_fds: Sequence[int]) -> None:
    """Of the parent's files, signal handlers, environment and exit handlers."""
    inherited = {int(each.name) for each in (_SELF / "fd").iterdir()}
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, 0)
    os.dup2(output, 1)
    os.dup2(output, 2)
    sys.stdout = sys.stderr = os.fdopen(2, "w", 1, errors="backslashreplace", closefd=False)
    # Not closed, since the parent's objects still name them, and a new file would get the number.
    for descriptor in inherited - {0, 1, 2, nothing, *pass_fds}:
        os.dup2(nothing, descriptor, inheritable=False)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    # It has the parent's command line, so it may get the hang-ups that are meant for the parent.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    os.environ.clear()
    os.environ.update(env)
    atexit._clear()


def _run(main: Callable[[], None]) -> NoReturn:
    status = 0
    try:
        main()
    except SystemExit as ending:
        status = ending.code if isinstance(ending.code, int) else int(ending.code is not None)
    except BaseException:
        sys.excepthook(*sys.exc_info())
        status = 1
    atexit._run_exitfuncs()
    sys.stderr.flush()
    os._exit(status)


def show_as(name: str) -> None:
    """In `top` and `ps -e`. The command line stays the parent's."""
    (_SELF / "comm").write_text(name)
