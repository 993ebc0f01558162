"""The options that many commands share. Give each the default `None`."""

from pathlib import Path
from typing import Annotated

import typer

Config = Annotated[
    Path | None,
    typer.Option("--config", envvar="ONETAKE_CONFIG", metavar="FILE", help="A TOML file."),
]
DataDir = Annotated[
    Path | None,
    typer.Option(
        "--data-dir",
        envvar="ONETAKE_DATA_DIR",
        metavar="FOLDER",
        help="The local stack's folder.",
        show_default=".onetake",
    ),
]
