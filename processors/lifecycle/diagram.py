"""Draws the state diagram from the transition table: `python -m processors.lifecycle.diagram`."""

import re
from pathlib import Path

from schemas.states import ENDINGS, TRANSITIONS

PAGE = Path("docs/lifecycle.md")


def with_diagram(page: str) -> str:
    moves = [f"{start or '[*]'} --> {end}" for start, ends in TRANSITIONS.items() for end in ends]
    lines = [*moves, *(f"{ending} --> [*]" for ending in ENDINGS)]
    diagram = "stateDiagram-v2\n" + "".join(f"    {line}\n" for line in lines)
    return re.sub(r"(?<=```mermaid\n)[^`]*", diagram, page, count=1)


if __name__ == "__main__":
    PAGE.write_text(with_diagram(PAGE.read_text()))
