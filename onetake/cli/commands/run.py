"""`onetake run`."""

from typing import Annotated

import typer

from onetake.cli.options import Config, DataDir
from onetake.role_names import RoleName

commands = typer.Typer()


@commands.command()
def run(
    role: Annotated[RoleName, typer.Argument(case_sensitive=False, metavar="ROLE")],
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Run one role against the configured Kafka, or add it to a local stack."""
    from onetake.config import load_settings
    from onetake.roles import run_role

    if not run_role(role, load_settings(config, data_dir=data_dir)):
        raise typer.Exit(1)
