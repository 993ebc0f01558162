"""A process that has imported the media libraries, and forks a child for each socket it is sent.

Not multiprocessing's: its children import the main script again, and outlive a killed parent.
"""

import os
import pickle
import select
import signal
import socket
import sys
from contextlib import suppress
from importlib import import_module
from types import ModuleType
from typing import NoReturn

from processors.executor.children import LENGTH_BYTES, Asking, ChildDied, Returned, framed
from streams.process.extras import hiding
from streams.process.garbage import begin_loading, end_loading

with hiding("rich"):
    import structlog

    from streams.telemetry.logs import configure_logging

log = structlog.get_logger()


def main(control: socket.socket, module_name: str, role_name: str, log_level: str) -> None:
    # A group of our own, to be killed as one, and out of the reach of Ctrl-C.
    os.setpgid(0, 0)
    begin_loading()
    module = import_module(module_name)
    module.preload()
    end_loading()
    # Codecs write titles and paths straight to descriptor 2, so our own lines take another.
    sys.stderr = os.fdopen(os.dup(2), "w")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    configure_logging(role_name, log_level)
    # A service manager signals every process. The role must be the one to end these, or a
    # restart would look like a crash and cost an attempt.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    try:
        _serve(control, module)
    finally:
        os.killpg(0, signal.SIGKILL)


def _serve(control: socket.socket, module: ModuleType) -> None:
    """Until the role's end of `control` closes, as it does however the role dies."""
    exits, wakeup = socket.socketpair()
    wakeup.setblocking(False)
    signal.set_wakeup_fd(wakeup.fileno())
    signal.signal(signal.SIGCHLD, lambda *_: None)
    channels: dict[int, socket.socket] = {}
    control.sendall(b"!")
    while True:
        if exits in select.select([control, exits], [], [])[0]:
            exits.recv(4096)
            _reap(channels)
        elif descriptors := socket.recv_fds(control, 1, 1)[1]:
            channel = socket.socket(fileno=descriptors[0])
            if (pid := os.fork()) == 0:
                _run_child(channel, module, [control, exits, wakeup, *channels.values()])
            channels[pid] = channel
        else:
            return


def _reap(channels: dict[int, socket.socket]) -> None:
    """Tell the role of each child that a signal ended."""
    while channels and (ended := os.waitpid(-1, os.WNOHANG))[0]:
        pid, status = ended
        with channels.pop(pid) as channel, suppress(OSError):
            if os.WIFSIGNALED(status):
                channel.send(framed(ChildDied(os.WTERMSIG(status))), socket.MSG_DONTWAIT)


def _run_child(channel: socket.socket, module: ModuleType, others: list[socket.socket]) -> NoReturn:
    def send(message: object) -> None:
        channel.sendall(framed(message))
        if isinstance(message, Asking) and not channel.recv(1):
            os._exit(0)

    try:
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        for inherited in others:
            inherited.close()
        send(os.getpid())
        incoming = channel.makefile("rb")
        if length := int.from_bytes(incoming.read(LENGTH_BYTES)):
            send(Returned(module.run(pickle.loads(incoming.read(length)), send)))
    except ConnectionError:
        pass
    except Exception:
        log.exception("child_failed")
    finally:
        os._exit(0)


if __name__ == "__main__":
    main(socket.socket(fileno=int(sys.argv[1])), *sys.argv[2:])
