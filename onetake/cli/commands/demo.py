"""`onetake demo`."""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from onetake.cli.errors import fail

commands = typer.Typer()

Files = Annotated[
    list[Path] | None,
    typer.Argument(metavar="FILE", help="Videos. Without any, a clip is generated."),
]
Output = Annotated[Path, typer.Option(metavar="FOLDER", help="Where the pictures are saved.")]


@commands.command()
def demo(files: Files = None, output: Output = Path("onetake-demo")) -> None:
    """Make thumbnails on a temporary stack, and show a duplicate, a late status and a hung job."""
    from onetake.cli.job_report import FAILED
    from onetake.demo.show import show

    try:
        for file in files or ():
            file.open("rb").close()
    except OSError as error:
        fail(f"Cannot read {error.filename}: {error.strerror}.")
    try:
        output.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=output).close()
    except OSError as error:
        fail(f"Cannot save pictures in {output}: {error.strerror}. Choose another --output.")
    if not show(files or [], output):
        raise typer.Exit(FAILED)
