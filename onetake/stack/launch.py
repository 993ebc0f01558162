"""How the stack starts a role's process."""

import importlib
import logging
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from onetake.cli.main import main
from onetake.role_names import RoleName
from streams.process.fork import can_fork, show_as

_SHARED_BY_SEVERAL = ("processors.index.progress", "streams.table.runner")


def role_command(
    role: RoleName, folder: Path, *, is_first_start: bool
) -> list[str] | Callable[[], None]:
    """Forks start sooner and share memory. Later, the code on disk may no longer be ours."""
    arguments = ["run", role.value, f"--data-dir={folder}"]
    if is_first_start:
        for module in _SHARED_BY_SEVERAL:
            importlib.import_module(module)
        if can_fork():
            return partial(_run, role, arguments)
    # -P: a folder named `schemas` where the user stands must not hide ours.
    return [sys.executable, "-P", "-m", "onetake", *arguments]


def _run(role: RoleName, arguments: list[str]) -> None:
    show_as(f"onetake-{role}")
    logging.getLogger("aiokafka").setLevel(logging.NOTSET)  # `up` has silenced it.
    main(arguments)
