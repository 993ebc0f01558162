"""Where the commands find the API, and with what token."""

import json
import os
from pathlib import Path

from onetake.cli.errors import fail


def locate_api(data_dir: Path | None) -> tuple[str, str, bool]:
    """The API's URL, a token, and whether it is a local stack. No token goes to the other's API."""
    url, token = (os.environ.get(f"ONETAKE_{name}", "").strip() for name in ("API_URL", "TOKEN"))
    if not (token.isascii() and token.isprintable()):
        fail("ONETAKE_TOKEN holds characters that no token has.")
    inherited = os.environ.get("ONETAKE_DATA_DIR")
    if url and data_dir in (None, inherited and Path(inherited)):
        if not url.startswith(("http://", "https://")):
            fail("ONETAKE_API_URL must start with http:// or https://.")
        return url, token or fail("ONETAKE_API_URL is set, so set ONETAKE_TOKEN too."), False
    file = (data_dir or _configured_data_dir()) / "stack.json"
    try:
        stack = json.loads(file.read_bytes())
    except PermissionError:
        fail(f"{file} belongs to another user. Set ONETAKE_API_URL and ONETAKE_TOKEN.")
    except (OSError, ValueError):
        fail(
            f"No stack is running in {file.parent}. Start one with `onetake up`, name its folder "
            "with --data-dir, or set ONETAKE_API_URL and ONETAKE_TOKEN."
        )
    return stack["api"], stack["token"] if url or not token else token, True


def _configured_data_dir() -> Path:
    from onetake.config import data_dir_of, read_given

    config = os.environ.get("ONETAKE_CONFIG")
    return data_dir_of(read_given(Path(config) if config else None))
