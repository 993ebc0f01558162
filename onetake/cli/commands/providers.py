"""`onetake providers check`."""

from typing import Annotated

import typer

from onetake.cli.errors import fail
from onetake.cli.options import Config, DataDir

commands = typer.Typer()
providers = typer.Typer(help="Paid services that do the work.", no_args_is_help=True)
commands.add_typer(providers, name="providers")


@providers.command()
def check(
    names: Annotated[list[str] | None, typer.Argument(help="Unset, all of them.")] = None,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Test each provider's settings and credentials. It starts no paid work."""
    import asyncio

    from onetake.config import load_settings
    from processors.providers.checking import check_all

    settings = load_settings(config, data_dir=data_dir)
    if not settings.providers:
        fail("No provider is configured. Give --config a file with a [providers.NAME] table.")
    for name in set(names or ()) - set(settings.providers):
        fail(f"No provider is named {name}. There are: {', '.join(settings.providers)}.")
    faults = asyncio.run(check_all(settings, names or list(settings.providers)))
    for name, fault in faults.items():
        used_by = [each for each, policy in settings.workflows.items() if policy.executor == name]
        verdict = f"FAILED. {fault}" if fault else f"ok. Used by: {', '.join(used_by) or 'none'}."
        print(f"{name} ({settings.providers[name].kind}): {verdict}")
    if any(faults.values()):
        raise typer.Exit(1)
