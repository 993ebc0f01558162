"""The `onetake` command."""

import importlib
import pkgutil
from typing import Annotated

import typer

import onetake.cli.commands
from onetake.cli.errors import fail
from streams.errors import SetupError

_LISTED_FIRST = ("demo", "up", "submit", "jobs")


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print("onetake", version("onetake"))
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Video jobs on Kafka, each with one owner, one deadline and one ending."""


def build_app() -> typer.Typer:
    app = typer.Typer(
        callback=_root, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
    )
    package = onetake.cli.commands
    found = (module.name for module in pkgutil.iter_modules(package.__path__))
    for name in dict.fromkeys([*_LISTED_FIRST, *found]):
        app.add_typer(importlib.import_module(f"{package.__name__}.{name}").commands)
    return app


def main(arguments: list[str] | None = None) -> None:
    try:
        build_app()(arguments, prog_name="onetake")
    except SetupError as error:
        fail(str(error))
