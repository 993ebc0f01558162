"""Carry out a plan on its sources."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from processors.media.operations import implementation
from processors.media.reading.source import Source, reading
from processors.media.results import Advance, Progress, RenderResult, Report
from schemas.codes import Code, JobFailure
from schemas.operations import OPERATIONS
from schemas.operations.base import Plan


def render(plan: Plan, sources: Sequence[BinaryIO], folder: Path, report: Report) -> RenderResult:
    """Write the plan's files into `folder`, or raise and leave none there.

    A fault of the input is a `JobFailure`. A source's own exception comes out as it is, and so
    does the OSError of a full disk.
    """
    with working_on(plan, sources, folder, report) as (inputs, advance):
        files = implementation(plan.operation).render(plan, inputs, folder, advance)
    advance(1)
    return RenderResult(files, [notice for source in inputs for notice in source.notices])


@contextmanager
def working_on(
    plan: Plan, sources: Sequence[BinaryIO], folder: Path, report: Report
) -> Iterator[tuple[list[Source], Advance]]:
    """What `render` does around an operation, for those who carry out only a step of one."""
    if not OPERATIONS[plan.operation].runs_locally:
        raise JobFailure(Code.UNSUPPORTED_OPERATION)
    if not 1 <= len(sources) <= (plan.input_limits.max_files if plan.input_limits else 0):
        raise JobFailure(Code.INVALID_SOURCE)
    before = set(folder.iterdir())
    try:
        with reading(sources) as inputs, inputs[0].blamed():
            advance = _reporter(inputs, report)
            advance(0)
            yield inputs, advance
    except BaseException:
        for path in set(folder.iterdir()) - before:
            path.unlink()
        raise


def preload() -> None:
    """Import all that a render or the gate may need, in a process that others will fork from."""
    import av.subtitles.stream  # noqa: F401 (PyAV imports it as it opens a file)
    from PIL import Image

    from processors.media.gate import check  # noqa: F401
    from processors.media.reading.pillow_formats import PLUGINS, plugin

    for name in OPERATIONS:
        implementation(name)
    for name in PLUGINS:
        plugin(name)
    Image.preinit()  # Or the first `save` would.


def _reporter(sources: list[Source], report: Report) -> Advance:
    size = sum(source.size for source in sources)
    reported = -1

    def advance(done: float) -> None:
        nonlocal reported
        if (percent := int(done * 100)) > reported:
            reported = percent
            report(Progress(sources[0].format, size, percent / 100))

    return advance
