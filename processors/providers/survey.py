"""Reads a recording's shape before anyone is paid to convert it.

It runs as a child process, so that a file that crashes the decoder stops no other job's polls.
"""

import asyncio
import pickle
import sys
from contextlib import suppress
from typing import BinaryIO, cast

from processors.providers.adapter import Footage
from processors.storage import Outage, Storage, StorageError
from schemas.codes import Code, JobFailure
from schemas.plans import CutPlan, NormalizePlan


async def survey(storage: Storage, location: str, plan: CutPlan | NormalizePlan) -> Footage:
    """Raises `JobFailure` for a file that cannot give what the plan asks for, or `Outage`."""
    child = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", __name__),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        # Codecs write titles and paths there.
        stderr=asyncio.subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        written, _ = await child.communicate(pickle.dumps((storage, location, plan)))
    finally:
        with suppress(ProcessLookupError):
            child.kill()
    answer = pickle.loads(written) if child.returncode == 0 else Code.SOURCE_UNREADABLE
    if isinstance(answer, Footage):
        return answer
    raise JobFailure(answer) if answer else Outage


def _answer(
    storage: Storage, location: str, plan: CutPlan | NormalizePlan
) -> Footage | Code | None:
    from processors.media.clip import open_clip
    from processors.media.source import reading

    try:
        with (
            reading([cast(BinaryIO, storage.open(location))]) as [source],
            open_clip(source, plan.inputs, sound=plan.audio == "keep") as clip,
        ):
            # Refuses a start that is past the end.
            clip.span(plan.start_seconds if isinstance(plan, CutPlan) else 0, None)
            return Footage(clip.size, float(clip.rates[0] if clip.rates else 30), clip.has_sound)
    except JobFailure as failure:
        return failure.code
    except StorageError:
        return None


if __name__ == "__main__":
    pickle.dump(_answer(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
