"""The `onetake` command."""

import importlib
import pkgutil
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

import onetake.cli.commands
from onetake.cli.errors import fail
from streams.errors import SetupError
from streams.process.extras import hiding
from streams.process.garbage import begin_loading

_PANELS = {
    "Get started": ("demo", "up"),
    "Jobs": ("submit", "jobs", "show", "cancel"),
    "Library": ("assets", "rollback", "batch", "reconcile"),
    "Deleting": ("unpublish", "delete", "erase", "prune", "storage"),
    "Your own workers": ("work", "pools"),
    "On call": ("doctor", "cancel-all", "retry-all", "close-all", "close-cancel"),
    "Deployment": ("run", "topics", "token", "providers"),
}
_SERVERS = ("run", "up")
"""They run for long, so they load no other command. Each is in a module of its name."""


class _Root(TyperGroup):
    """Lays out `--help`."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        listed: dict[str, Any] = {}
        for panel, names in _PANELS.items():
            for name in filter(self.commands.__contains__, names):
                listed[name] = self.commands[name]
                listed[name].rich_help_panel = panel
        self.commands = {**listed, **self.commands}
        _hide_flag_types(self)


def _hide_flag_types(command: Any) -> None:
    """Typer shows `<bool>` beside a flag, as if it took a value."""
    for parameter in command.get_params(typer.Context(command)):
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    for subcommand in getattr(command, "commands", {}).values():
        _hide_flag_types(subcommand)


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


def build_app(only: str | None = None) -> typer.Typer:
    app = typer.Typer(
        cls=_Root,
        callback=_root,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    package = onetake.cli.commands
    for module in pkgutil.iter_modules(package.__path__):
        if only in (None, module.name):
            app.add_typer(importlib.import_module(f"{package.__name__}.{module.name}").commands)
    return app


def main(arguments: list[str] | None = None) -> None:
    begin_loading()
    first = next(iter(sys.argv[1:] if arguments is None else arguments), None)
    if server := first if first in _SERVERS else None:
        with hiding("rich"):
            importlib.import_module("structlog")
    try:
        build_app(server)(arguments, prog_name="onetake")
    except SetupError as error:
        fail(str(error))
