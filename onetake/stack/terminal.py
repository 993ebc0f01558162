"""The foreground of a stack: what it prints, and what signals mean to it."""

import contextlib
import os
import signal
import threading
from collections.abc import Callable
from queue import Empty, SimpleQueue
from urllib.parse import quote

from onetake.config import Table
from onetake.stack.supervisor import Stack, running_stack
from streams.errors import SetupError

_STANDARD_STREAMS = (0, 1, 2)


def say(line: str) -> None:
    """A reader that has gone away must not keep the stack from stopping in order."""
    with contextlib.suppress(OSError):
        print(line, flush=True)


def interrupt_on(*signals: signal.Signals) -> None:
    for number in signals:
        signal.signal(number, signal.default_int_handler)


def serve(read: Callable[[], Table]) -> None:
    """Run a stack until Ctrl-C or SIGTERM, reading the configuration again at each SIGHUP."""
    hung_up = threading.Event()
    woken = SimpleQueue[None]()  # Unlike waiting for an event, this is safe beside a handler.

    def hang_up(*_: object) -> None:
        hung_up.set()
        woken.put(None)

    signal.signal(signal.SIGHUP, hang_up)
    interrupt_on(signal.SIGINT, signal.SIGTERM)
    terminals = list(filter(os.isatty, _STANDARD_STREAMS))
    with contextlib.suppress(KeyboardInterrupt), running_stack(read(), say) as stack:
        signal.signal(signal.SIGCHLD, lambda *_: woken.put(None))
        _welcome(stack)
        with contextlib.suppress(KeyboardInterrupt):
            # Closing the terminal sends SIGHUP too, and that must leave nothing running.
            while not hung_up.is_set() or all(map(os.isatty, terminals)):
                if hung_up.is_set():
                    hung_up.clear()
                    _reload(stack, read)
                stack.tend()
                with contextlib.suppress(Empty):
                    woken.get(timeout=stack.seconds_to_tend)
        say("Stopping.")


def _reload(stack: Stack, read: Callable[[], Table]) -> None:
    try:
        stack.configure(read())
    except SetupError as error:
        say(f"Not reloaded; the roles go on as they were. {error}")
    else:
        say("Reloaded the configuration.")


def _welcome(stack: Stack) -> None:
    say(
        f"\nonetake is up. Ctrl-C stops it.\n\n"
        f"  Console  {stack.api}/#token={quote(stack.token, safe='')}\n"
        f"  API      {stack.api}\n"
        f"  Kafka    {stack.kafka}\n"
        f"  Data     {stack.folder}\n"
    )
