"""`onetake batch` and `onetake reconcile`."""

from typing import Annotated

import typer

from onetake.cli import filters
from onetake.cli.client import connect
from onetake.cli.options import Config, DataDir
from onetake.cli.output import Json

commands = typer.Typer()

_VIDEOS = typer.Argument(metavar="VIDEOS", help="A folder, a prefix in storage or a CSV file.")
_Workflow = Annotated[str, typer.Option("--workflow", "-w", metavar="NAME")]


@commands.command()
def batch(
    videos: Annotated[str, _VIDEOS],
    workflow: _Workflow = "batch_migration",
    replace: Annotated[
        bool, typer.Option("--replace", help="Also where the asset has another source.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Submit nothing.")] = False,
    account: filters.Account = None,
    as_json: Json = False,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Submit many videos. Run again, it adds only what is missing."""
    from onetake.cli.batches.run import go_through, read_entries, report
    from onetake.cli.batches.survey import Standing, Survey

    entries = read_entries(videos, config, data_dir)
    wanted = [Standing.MISSING, *([Standing.TAKEN] if replace else [])]
    with connect(data_dir, account) as api:
        survey = Survey(api, workflow)
        findings = go_through(api, survey, workflow, entries, () if dry_run else wanted)
    raise typer.Exit(report(findings, as_json, fine=wanted))


@commands.command()
def reconcile(
    videos: Annotated[str | None, _VIDEOS] = None,
    workflow: _Workflow = "batch_migration",
    resubmit: Annotated[
        bool, typer.Option("--resubmit", help="Submit what is missing, failed or expired.")
    ] = False,
    cancelled_too: Annotated[
        bool, typer.Option("--cancelled-too", help="Resubmit what someone cancelled as well.")
    ] = False,
    account: filters.Account = None,
    as_json: Json = False,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """List what is missing, failed or expired, and work that may still be running."""
    from onetake.cli.batches.run import go_through, read_entries, report
    from onetake.cli.batches.survey import RETRYABLE, Standing, Survey, loose_ends

    if cancelled_too and not resubmit:
        raise typer.BadParameter("goes with --resubmit", param_hint="--cancelled-too")
    given = read_entries(videos, config, data_dir) if videos else None
    wanted = [Standing.MISSING, *RETRYABLE, *([Standing.CANCELLED] if cancelled_too else [])]
    with connect(data_dir, account) as api:
        survey = Survey(api, workflow)
        entries = given or survey.known_entries()
        findings = go_through(api, survey, workflow, entries, wanted if resubmit else ())
        listed = {each.job_id for each in findings}
        findings += {e.job_id: e for e in loose_ends(api) if e.job_id not in listed}.values()
    # With no list to hold it against, an asset that has moved on to another source is in order.
    raise typer.Exit(report(findings, as_json, fine=() if given else [Standing.TAKEN]))
