"""Write the Grafana dashboards, the Prometheus rules and their tests."""

from pathlib import Path
from typing import Annotated

import typer

from dashboards.files import DOCS_IN_CHECKOUT, FOLDER, generate


def main(
    docs_url: Annotated[
        str, typer.Option(help="Where your copy of docs/ is served, for the links in alerts.")
    ] = DOCS_IN_CHECKOUT,
    out: Annotated[Path, typer.Option(help="The folder to write to.")] = FOLDER,
) -> None:
    for name, content in generate(docs_url).items():
        path = out / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)


typer.run(main)
