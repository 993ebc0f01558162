"""What `--help` shows."""

import pytest
from typer.testing import CliRunner

from onetake.cli.main import build_app


@pytest.mark.parametrize(
    ("command", "arguments"),
    [
        ("demo", "[FILE]..."),
        ("submit", "[FILE]..."),
        ("assets", "[ASSET]"),
        ("token list", "[ACCOUNT]"),
    ],
)
def test_an_optional_argument_is_bracketed_once(command, arguments):
    shown = CliRunner().invoke(build_app(), [*command.split(), "--help"]).output
    assert f" {command} [OPTIONS] {arguments} " in " ".join(shown.split())
