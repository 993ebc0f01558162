"""What every benchmark's own process needs."""

import contextlib
import logging
from collections.abc import Iterable

import psutil


def silence_retries() -> None:
    """New topics and lost brokers make a driver's clients retry, and say so."""
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)


def family(pid: int) -> list[psutil.Process]:
    parent = psutil.Process(pid)
    return [parent, *parent.children(recursive=True)]


def cpu_seconds(pids: Iterable[int]) -> float:
    """With all their children. One that has ended is in its parent's figures."""
    total = 0.0
    for pid in pids:
        for process in family(pid):
            with contextlib.suppress(psutil.NoSuchProcess):
                total += sum(process.cpu_times()[:4])
    return total
