"""A storage folder whose disk can be filled to onetake's reserve, and is never really full."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

_LEAST_ROOM = 256 * 2**20
_ROOM_FOR_EACH_JOB = 4096
"""Few of them leave files, but those stay for the whole run."""


class SmallDisk(contextlib.ExitStack):
    """In memory, where little else comes and goes, with the reserve just below what is free."""

    def __init__(self, jobs: int) -> None:
        super().__init__()
        made = tempfile.TemporaryDirectory(prefix="onetake-chaos-", dir="/dev/shm")
        self._folder = Path(self.enter_context(made)).resolve()
        self.storage = self._folder / "storage"
        free = shutil.disk_usage(self._folder).free
        self._room = min(_LEAST_ROOM + jobs * _ROOM_FOR_EACH_JOB, free // 4)
        self.reserve_bytes = free - self._room

    @contextlib.contextmanager
    def filled(self) -> Iterator[None]:
        left = max(0, shutil.disk_usage(self._folder).free - self.reserve_bytes)
        with tempfile.TemporaryFile(dir=self._folder) as filler:
            # With a margin, for what is deleted meanwhile.
            os.posix_fallocate(filler.fileno(), 0, left + min(self._room, _LEAST_ROOM))
            yield

    def files(self) -> set[Path]:
        return {Path(at, name) for at, _, names in os.walk(self.storage) for name in names}
