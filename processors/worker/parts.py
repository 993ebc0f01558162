"""In a child: split a long stream, encode one of its parts, or join them.

A part decodes its segments as the gate would, and keeps them where the gate keeps what it has
passed. So no worker has to fetch a whole stream. What the part found goes with its parent's
unchecked outputs, for the join and then for the gate.
"""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Any, BinaryIO

import msgspec

from processors.media.gate.bundle import Bundle
from processors.media.gate.segments import Played
from processors.media.gate.stream import play_part
from processors.media.operations.stream import lay_out
from processors.media.render import working_on
from processors.media.results import RenderResult, Report
from processors.media.streaming.join import join
from processors.media.streaming.manifest import Manifest
from processors.media.streaming.part import encode_part
from processors.media.streaming.split import Layout
from processors.storage import Missing, Replaced, Storage
from processors.storage.layout import approved_folder
from processors.worker.files import AT_ONCE, keep, keep_all
from processors.worker.messages import WorkRequest
from schemas.base import digest
from schemas.children import Part, Parts
from schemas.codes import Code, JobFailure
from schemas.operations.stream import StreamPlan
from schemas.stored.job import Job

_PLAYED = "played.json"


class _Shared(msgspec.Struct):
    """What every part's row holds."""

    stream: Layout
    source: str
    """Names the version of the source that was split."""


class _Done(msgspec.Struct):
    manifest: Manifest
    played: dict[str, Played]


def split(request: WorkRequest, sources: list[BinaryIO], report: Report) -> Parts | None:
    """None for work that is done as one job. With no gate, the parts would have no home."""
    job, plan = request.job, request.job.plan
    if not (isinstance(plan, StreamPlan) and job.is_gated):
        return None
    with working_on(plan, sources, request.scratch, report) as ([source], _):
        version = _version(request, source.size)
        layout = lay_out(plan, source)
    shared: dict[str, Any] = msgspec.to_builtins(_Shared(layout, version))
    return Parts(count=layout.parts, layout=shared) if layout.ranges > 1 else None


def encode(request: WorkRequest, part: Part, sources: list[BinaryIO], report: Report) -> None:
    storage, folder, plan = request.storage, request.scratch, request.job.plan
    assert isinstance(plan, StreamPlan)
    shared = msgspec.convert(part.layout, _Shared)
    with working_on(plan, sources, folder, report) as ([source], advance):
        if _version(request, source.size) != shared.source:
            raise Replaced
        manifest = encode_part(plan, shared.stream, part.index, source, folder, advance)
    done = folder / "done.json"
    done.write_bytes(msgspec.json.encode(_Done(manifest, play_part(manifest, folder))))
    home = storage.location(approved_folder(request.job))
    keep_all(storage, {name: folder / name for name in manifest.files}, home)
    # Last, so that whichever attempt's record the join reads, its files are there.
    keep(storage, done, storage.location(_record_of(part.folder, part.index)))


def join_all(request: WorkRequest, parts: Parts) -> RenderResult:
    storage, folder = request.storage, request.job.outputs_folder

    def read(index: int) -> _Done:
        content = _read(storage, storage.location(_record_of(folder, index)))
        return msgspec.json.decode(content, type=_Done)

    with ThreadPoolExecutor(AT_ONCE) as threads:
        done = list(threads.map(read, range(parts.count)))
    played = {name: found for each in done for name, found in each.played.items()}
    (request.scratch / _PLAYED).write_bytes(msgspec.json.encode(played))
    layout = msgspec.convert(parts.layout, _Shared).stream
    return join(layout, [each.manifest for each in done], request.scratch)


def already_checked(
    storage: Storage, job: Job, playlists: str
) -> tuple[dict[str, int], dict[str, Played]]:
    """What the parts kept, and what they found in it. `playlists` is where the join wrote."""

    async def listed() -> dict[str, int]:
        files = storage.list(storage.location(approved_folder(job)))
        return {file.location.rpartition("/")[2]: file.size async for file in files}

    played = msgspec.json.decode(_read(storage, playlists + _PLAYED), type=dict[str, Played])
    return asyncio.run(listed()), played


def remove_unused(storage: Storage, job: Job, bundle: Bundle, entry: str) -> None:
    """An attempt at a part that was lost may have kept some segments."""

    async def remove() -> None:
        for name in bundle.kept.keys() - bundle.sizes.keys() - {entry}:
            await storage.delete(storage.location(approved_folder(job) + name))

    asyncio.run(remove())


def _version(request: WorkRequest, size: int) -> str:
    """An upload is named by its content, but a file in a bucket can be replaced."""
    [location] = request.job.sources
    bucket = request.storage.bucket(location)
    return digest(repr((size, bucket and asyncio.run(bucket.head(location)).etag)).encode())


def _record_of(folder: str, index: int) -> str:
    return f"{folder}parts/{index}.json"


def _read(storage: Storage, location: str) -> bytes:
    try:
        return asyncio.run(storage.read_record(location))[0]
    except Missing:  # Or it would be blamed on the source.
        raise JobFailure(Code.OUTPUT_MISSING) from None
