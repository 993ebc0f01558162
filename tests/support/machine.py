"""What the tests need from the machine: programs, public clips and the `onetake` command."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[2]
ONETAKE = (sys.executable, "-m", "onetake")


def require_program(name):
    """The program's path. Where it is missing, the test is skipped."""
    return shutil.which(name) or pytest.skip(
        f"{name} is not installed; `make tools` installs it", allow_module_level=True
    )


def shared_media(*parts):
    """A path in the folder of test clips, which is kept beside the checkout."""
    folder = Path(os.environ.get("TEST_MEDIA") or REPOSITORY.parent / "shared" / "media")
    if not folder.is_dir():
        pytest.skip(f"no test clips in {folder}; set TEST_MEDIA", allow_module_level=True)
    return folder.joinpath(*parts)


def run_onetake(*arguments, env=None, timeout=180, program=ONETAKE, **options):
    """Run the command to its end, with `env` added to the environment."""
    return subprocess.run(
        [*program, *map(str, arguments)],
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
        timeout=timeout,
        **options,
    )
