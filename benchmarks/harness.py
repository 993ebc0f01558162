"""What every benchmark's own process needs."""

import contextlib
import logging
from collections.abc import Iterable

import psutil


def silence_retries() -> None:
    """New topics and lost brokers make a driver's clients retry, and say so."""
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)


def cpu_seconds(pids: Iterable[int]) -> float:
    """With all their children. One that has ended is in its parent's figures."""
    total = 0.0
    for parent in map(psutil.Process, pids):
        for process in (parent, *parent.children(recursive=True)):
            with contextlib.suppress(psutil.NoSuchProcess):
                total += sum(process.cpu_times()[:4])
    return total
