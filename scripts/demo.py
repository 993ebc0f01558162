"""`make demo`: splits FILES as a shell would, without letting a shell run any of it."""
# ruff: noqa: PTH110, PTH111, PTH207

import glob
import os
import shlex

from onetake.cli.main import main


def names(files: str) -> list[str]:
    """One name needs no quotes, whatever is in it. Of several, quote those that have spaces."""
    if files and os.path.exists(whole := os.path.expanduser(files)):
        return [whole]
    try:
        words = [os.path.expanduser(word) for word in shlex.split(files)]
    except ValueError:
        return [files]
    return [name for word in words for name in sorted(glob.glob(word)) or [word]]


if __name__ == "__main__":
    main(["demo", "--", *names(os.environ.get("DEMO_FILES", ""))])
