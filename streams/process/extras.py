"""Keeps libraries from loading the extras that they use wherever those are installed."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def hiding(package: str) -> Iterator[None]:
    """What is imported meanwhile finds the package missing, unless it is loaded already."""
    is_hidden = sys.modules.setdefault(package, None) is None  # type: ignore[arg-type]
    try:
        yield
    finally:
        if is_hidden:
            del sys.modules[package]
