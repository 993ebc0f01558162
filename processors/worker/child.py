"""What a child does: fetch, render or check, and store."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import BinaryIO, cast
from urllib.parse import unquote, urlsplit

import structlog

from processors.media import render
from processors.media.gate import check as gate
from processors.media.gate.bundle import Bundle
from processors.media.reading.signatures import FILE_EXTENSIONS
from processors.media.results import Measured, Progress, Report
from processors.storage import Denied, Missing, NotAllowed, Outage, Replaced, StorageFull, TooLarge
from processors.storage.errors import SOURCE_CODES, writing
from processors.storage.links import media_format
from processors.worker import parts
from processors.worker.allowance import within_allowance
from processors.worker.files import fetch, keep, keep_all
from processors.worker.messages import Outcome, Retryable, WorkRequest
from schemas.base import digest
from schemas.codes import Code, JobFailure
from schemas.events import Output
from schemas.notices import MAX_NOTICES
from schemas.policies import LOCAL, is_provider

log = structlog.get_logger()

_NICENESS = 5

_OUTPUT_CODES = {
    Denied: Code.ACCESS_DENIED,
    Missing: Code.OUTPUT_MISSING,
    NotAllowed: Code.OUTPUT_NOT_ALLOWED,
    TooLarge: Code.OUTPUT_TOO_LARGE,
}


preload = render.preload


def run(request: WorkRequest, send: Callable[[object], None]) -> Outcome | Retryable:
    structlog.contextvars.bind_contextvars(job_id=request.job.job_id)
    checking = request.job.awaits_gate
    if request.yields_cpu:
        os.nice(_NICENESS)
    try:
        with writing():
            request.scratch.mkdir(exist_ok=True)
        with within_allowance(request, send) as report:
            return _check(request) if checking else _render(request, report)
    except JobFailure as failure:
        return Outcome(code=failure.code, notices=(failure.notice,))
    except Replaced:
        # An executor that writes its output again has not failed: the new one is checked.
        return Retryable.OUTAGE if checking else Outcome(code=SOURCE_CODES[Replaced])
    except (Denied, Missing, NotAllowed, TooLarge) as error:
        if isinstance(error, Denied):
            log.error("access_denied", cause=error.cause)
        return Outcome(code=(_OUTPUT_CODES if checking else SOURCE_CODES)[type(error)])
    except MemoryError:
        return Outcome(code=Code.NOT_ENOUGH_MEMORY)
    except StorageFull:
        return Outcome(code=Code.STORAGE_FULL)
    except Outage:
        return Retryable.OUTAGE
    except Exception:
        log.exception("gate_failed" if checking else "render_failed")
        # A fault in the gate says nothing about the file.
        return Retryable.CRASH if checking else Outcome(code=Code.RENDER_FAILED)


def _render(request: WorkRequest, report: Report) -> Outcome:
    job, plan = request.job, request.job.plan
    assert plan is not None

    def report_if_room(progress: Progress) -> None:
        request.storage.disk.require()
        report(progress)

    sources, version = ([], None) if job.parts else _open_sources(request)
    with writing():
        if job.part:
            parts.encode(request, job.part, sources, report_if_room)
            return Outcome()
        if job.parts:
            made, notices = parts.join_all(request, job.parts)
        elif split := parts.split(request, sources, report_if_room):
            return Outcome(parts=split, source_version=version)
        else:
            made, notices = render.render(plan, sources, request.scratch, report_if_room)
    others = set(request.scratch.iterdir()) - {made[0].path} if plan.is_bundle else set()
    other_bytes = sum(path.stat().st_size for path in others)
    keep_all(request.storage, {path.name: path for path in others}, request.destination)
    outputs = []
    for file in made:
        with file.path.open("rb") as content:
            sha256 = hashlib.file_digest(content, "sha256").hexdigest()
        size = file.path.stat().st_size + other_bytes
        measured = Measured(
            file.format, file.width, file.height, size, sha256, file.duration_seconds
        )
        outputs.append(_store(request, file.path, measured))
    return Outcome(tuple(outputs), notices=tuple(notices[:MAX_NOTICES]), source_version=version)


def _check(request: WorkRequest) -> Outcome:
    """Private copies are checked and then kept, so an executor cannot change them in between."""
    job, plan, storage = request.job, request.job.plan, request.storage
    if job.reuses and job.source_version:
        _refuse_if_outdated(request)
    room = plan.max_bytes if plan else storage.settings.max_source_bytes
    stated = {each.location: each.format for each in job.outputs}
    copies: list[Path] = []
    for number, location in enumerate(stated):
        copies.append(fetch(storage, location, request.scratch / str(number), room))
        room -= copies[-1].stat().st_size
    bundle = (
        _bundle_around(request, next(iter(stated))) if plan and plan.is_bundle and stated else None
    )
    if plan is None and job.policy.outputs:
        names = [_file_name(request, location) for location in stated]
        named = [media_format(a) or b for a, b in zip(names, stated.values(), strict=True)]
        found = gate.check(None, copies, accepted=job.policy.outputs, named=named)
        measured = [each._replace(name=name) for each, name in zip(found, names, strict=True)]
    else:
        measured = _held_to_plan(request, copies, bundle)
    if bundle:
        keep_all(storage, bundle.copies, request.destination)
    outputs = tuple(_store(request, *each) for each in zip(copies, measured, strict=True))
    if bundle and job.parts:
        parts.remove_unused(storage, job, bundle, _file_name(request, outputs[0].location))
    return Outcome(outputs)


def _held_to_plan(
    request: WorkRequest, copies: list[Path], bundle: Bundle | None
) -> list[Measured]:
    job, plan = request.job, request.job.plan
    check = partial(gate.check, plan, copies, generated=is_provider(job.executor), bundle=bundle)
    try:
        sources = _open_sources(request)[0] if gate.needs_source(plan) else []
        return check(sources, own=job.executor == LOCAL)
    except (Denied, Missing, NotAllowed, TooLarge):
        # An external executor's source may be one that we cannot read, and any may be replaced.
        return check()


def _bundle_around(request: WorkRequest, location: str) -> Bundle:
    storage, numbers = request.storage, count()
    path = location if storage.holder(location) else location.partition("?")[0]
    folder = f"{path.rpartition('/')[0]}/"

    def copy(name: str, max_bytes: int) -> Path:
        """Its errors are never taken for those of the source."""
        try:
            return fetch(storage, folder + name, request.scratch / f"of-{next(numbers)}", max_bytes)
        except Replaced:
            raise Outage from None
        except (Denied, Missing, NotAllowed, TooLarge) as error:
            raise JobFailure(_OUTPUT_CODES[type(error)]) from None

    if request.job.parts:
        return Bundle(copy, *parts.already_checked(storage, request.job, folder))
    return Bundle(copy)


def _file_name(request: WorkRequest, location: str) -> str:
    holder = request.storage.holder(location)
    path = holder.key(location) if holder else unquote(urlsplit(location).path)
    return path.rpartition("/")[2]


def _refuse_if_outdated(request: WorkRequest) -> None:
    """An earlier job's result serves only while its source is the same."""
    with suppress(Denied, Missing, NotAllowed, TooLarge):
        try:
            _open_sources(request)
        except Replaced:
            raise JobFailure(Code.SOURCE_CHANGED) from None


def _open_sources(request: WorkRequest) -> tuple[list[BinaryIO], str | None]:
    """With their version, which must be the job's if it has one yet."""
    files = [request.storage.open(source) for source in request.job.sources]
    versions = [file.version for file in files if file.version]
    version = digest(repr(versions).encode()) if versions else None
    if request.job.source_version not in (None, version):
        raise Replaced
    return cast(list[BinaryIO], files), version


def _store(request: WorkRequest, file: Path, measured: Measured) -> Output:
    location = f"{request.destination}{measured.sha256}.{FILE_EXTENSIONS[measured.format]}"
    keep(request.storage, file, location)
    return Output(location=location, **measured._asdict())
