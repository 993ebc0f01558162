"""Files on the allowed hosts, read by HTTP. A redirect could lead anywhere, so none is followed."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import httpx

from processors.storage.errors import Missing, NotAllowed, Outage, TooLarge, writing
from processors.storage.reader import RangedReader
from schemas.settings.storage import StorageSettings


def is_allowed(location: str, settings: StorageSettings) -> bool:
    # Parsed by the client that will fetch it, so the two cannot disagree on the host.
    try:
        url = httpx.URL(location)
    except (httpx.InvalidURL, ValueError):
        return False
    return url.scheme in ("http", "https") and url.netloc.decode() in settings.allowed_hosts


def open_remote(location: str, settings: StorageSettings, scratch: Path) -> RangedReader:
    if not is_allowed(location, settings):
        raise NotAllowed
    client = httpx.Client(
        timeout=settings.request_timeout_seconds, headers={"Accept-Encoding": "identity"}
    )

    def fetch(start: int, end: int) -> bytes:
        with _get(client, location, start, end) as part:
            if part.status_code != httpx.codes.PARTIAL_CONTENT:
                raise Outage
            return part.read()

    with _get(client, location, 0, 1) as response:
        if response.status_code == httpx.codes.OK:
            copy = _download(response, settings.max_source_bytes, scratch)
            return RangedReader(copy.tell(), lambda a, b: os.pread(copy.fileno(), b - a, a))
        size = re.search(r"/(\d+)$", response.headers.get("Content-Range", ""))
    return RangedReader(int(size[1]) if size else 0, fetch)


def _download(response: httpx.Response, max_bytes: int, scratch: Path) -> IO[bytes]:
    """For a server that ignores ranges. The file has no name, and goes with its reader."""
    with writing():
        copy = tempfile.TemporaryFile(dir=scratch, buffering=0)  # noqa: SIM115
        for chunk in response.iter_raw():
            if copy.tell() + len(chunk) > max_bytes:
                raise TooLarge
            copy.write(chunk)
    return copy


@contextmanager
def _get(client: httpx.Client, url: str, start: int, end: int) -> Iterator[httpx.Response]:
    try:
        with client.stream("GET", url, headers={"Range": f"bytes={start}-{end - 1}"}) as response:
            status = response.status_code
            if response.is_redirect:
                raise NotAllowed
            if status >= 500 or status in (408, 429):
                raise Outage
            if status >= 400 and status != httpx.codes.REQUESTED_RANGE_NOT_SATISFIABLE:
                raise Missing
            yield response
    except httpx.HTTPError:
        raise Outage from None
