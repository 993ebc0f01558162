"""Release 0.1.0, from this checkout's history, with the dependencies that it pinned.

`Deployment(broker, program=released())` creates its topics and runs its roles with it.
"""

import functools
import subprocess
import sys
import tempfile
from pathlib import Path

from filelock import FileLock

from tests.support import REPOSITORY

VERSION = "0.1.0"
COMMIT = "2d599794c1fa9aa8b280e83c07a685f8389f8214"


@functools.cache
def released() -> tuple[str, ...]:
    """Its `onetake` command. The first call on a machine installs it."""
    folder = (REPOSITORY / ".tools").resolve() / f"onetake-{VERSION}"
    with FileLock(f"{folder}.lock"):
        if not (installed := folder / "installed").exists():
            _install(folder)
            installed.touch()
    # PYTHONPATH, or `python -m` in the checkout, would give it today's code.
    return ("env", "-u", "PYTHONPATH", str(folder / "bin" / "onetake"))


def _install(folder: Path) -> None:
    archive = subprocess.run(["git", "archive", COMMIT], cwd=REPOSITORY, stdout=subprocess.PIPE)
    if archive.returncode:
        raise SystemExit(f"Release {VERSION} needs the checkout's history: git fetch --unshallow")
    uv = (sys.executable, "-m", "uv", "--quiet")
    install = ("pip", "install", "--python", folder, "--compile-bytecode")
    with tempfile.TemporaryDirectory() as source:
        run = functools.partial(subprocess.run, cwd=source, check=True)
        run(["tar", "-x"], input=archive.stdout)
        run([*uv, "venv", "--clear", "--python", sys.executable, folder])
        run([*uv, *install, "--constraint", "requirements.txt", "."])


if __name__ == "__main__":
    print(*released())
