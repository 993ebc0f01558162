"""How a command ends when it cannot do what was asked."""

import sys
from typing import NoReturn


def fail(message: str, exit_code: int = 1) -> NoReturn:
    print(f"Error: {message}", file=sys.stderr)
    raise SystemExit(exit_code)
