"""The recordings in a file, and how each one ends, from its structure alone.

Most files hold one. A page that stops and starts its recorder appends several, each with its own
header and clock, and a demuxer reads only the first, or lays one over another.
"""

import re
import struct
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

from processors.media.reading.programs import change_of_streams
from processors.media.reading.structure import (
    CLUSTER,
    CUES,
    MAX_PARTS,
    SEGMENT,
    TAGS,
    Box,
    boxes,
    element_at,
)
from processors.media.reading.truncation import ReadAt, asf_properties, is_cut_short, ogg_page_bytes
from schemas.codes import Code, JobFailure
from schemas.formats import InputFormat

MAX_TAKES = 1000

_SCAN_BYTES, _LONGEST_MARK = 2**20, 128
_BLANK_BYTES = 512
_MAX_CLUSTER_BYTES = 64 * 2**20

_MP4_HEADER = re.compile(rb"ftyp(?<=\0\0\0.ftyp)[ -~]{4}", re.DOTALL)
_MATROSKA_HEADER = re.compile(rb"\x1a\x45\xdf\xa3.{1,64}?\x42\x82.{1,8}?(webm|matroska)", re.DOTALL)
_FLV_HEADER = re.compile(rb"FLV\x01[\x01\x05]\0\0\0\x09\0\0\0\0")
_OGG_HEADER = re.compile(rb"OggS\0\x02\0{8}")


class Take(NamedTuple):
    size: int
    live: bool = False
    """It was written as a stream, so any length in its header is a guess."""
    stopped: bool = False
    """Its recorder died, in a format that is made to survive that."""
    unusable: int = 0
    """How many of its last bytes are half a header or blank, and would mislead a demuxer."""
    start: int = 0


def find_takes(container: InputFormat, read: ReadAt, size: int) -> list[Take]:
    """Raises `source_truncated` for a finished recording that has since lost its end."""
    if container not in _FIRST_TAKE:
        _check_whole(container, read, size)
        return [Take(size)]
    takes: list[Take] = []
    start = 0
    while start < size:
        if len(takes) == MAX_TAKES:
            raise JobFailure(Code.SOURCE_UNREADABLE)
        take = _FIRST_TAKE[container](within(read, start, size), size - start)
        takes.append(take._replace(start=start))
        start += take.size
    return takes


def within(read: ReadAt, start: int, end: int) -> ReadAt:
    def read_within(position: int, count: int) -> bytes:
        count = min(count, end - start - position)
        return read(start + position, count) if position >= 0 and count > 0 else b""

    return read_within


def _check_whole(container: InputFormat, read: ReadAt, size: int) -> None:
    if is_cut_short(container, read, size):
        raise JobFailure(Code.SOURCE_TRUNCATED)


def _find(mark: re.Pattern[bytes], read: ReadAt, start: int, end: int) -> int | None:
    for position in range(start, end, _SCAN_BYTES):
        if found := mark.search(read(position, _SCAN_BYTES + _LONGEST_MARK)):
            return position + found.start()
    return None


def _mp4(read: ReadAt, size: int) -> Take:
    found: dict[bytes, Box] = {}
    last = Box(b"", 0, 0, 0)
    for box in boxes(read, 0, size):
        if box.kind == b"ftyp" and b"moov" in found:
            return Take(box.start)
        found[box.kind] = last = box
    if b"moof" in found and b"moov" in found:
        return _fragmented(read, size, found, last)
    if last.end > size and b"moov" in found:
        # Whether data is missing is for the index to say, so it is enough that the index is whole.
        parts = list(boxes(read, found[b"moov"].start + 8, size)) if last.kind == b"moov" else None
        if parts is None or (len(parts) > 1 and parts[-1].end == size):
            return Take(size)
    _check_whole(InputFormat.MP4, read, size)
    return Take(size)


def _fragmented(read: ReadAt, size: int, found: dict[bytes, Box], last: Box) -> Take:
    fragment, data = found[b"moof"], found.get(b"mdat")
    has_data = data is not None and data.start > fragment.start
    if b"mfra" in found:
        return Take(size)
    if _promised_more(read, size, found):
        raise JobFailure(Code.SOURCE_TRUNCATED)
    if has_data and last.end == size:
        return Take(size)
    if header := _find(_MP4_HEADER, read, fragment.start + 8, size):
        size = header - 4
    usable = fragment.start
    if data and has_data:
        usable = min(size, data.end)
        if read(usable - _BLANK_BYTES, _BLANK_BYTES) == bytes(_BLANK_BYTES):
            usable = _before_zeros(read, data.start, usable)
    return Take(size, stopped=True, unusable=size - usable)


def _before_zeros(read: ReadAt, start: int, end: int) -> int:
    """After a power cut, what had not yet reached the disk reads as zeros."""
    for stop in range(end, start, -_SCAN_BYTES):
        position = max(start, stop - _SCAN_BYTES)
        if written := read(position, stop - position).rstrip(b"\0"):
            return position + len(written)
    return start


def _promised_more(read: ReadAt, size: int, found: dict[bytes, Box]) -> bool:
    """Whether an index of many fragments, which only a finished file has, runs past the end."""
    if not (index := found.get(b"sidx")):
        return False
    content = read(index.start + 8, min(index.end - index.start - 8, _SCAN_BYTES))
    entries = content[32 if content.startswith(b"\1") else 24 :]
    sizes = [int.from_bytes(entries[at : at + 4]) % 2**31 for at in range(0, len(entries), 12)]
    return len(sizes) > 1 and index.end + sum(sizes) > size


def _matroska(read: ReadAt, size: int) -> Take:
    at = read(0, 256).find(SEGMENT)
    if at < 0 or not (segment := element_at(read, at)):
        _check_whole(InputFormat.MKV, read, size)
        return Take(size)
    _, content, length = segment
    if length is None:
        size = _find(_MATROSKA_HEADER, read, content, size) or size
        return Take(size, live=True, stopped=not _last_element(within(read, 0, size), size))
    if (end := content + length) <= size:
        return Take(end if _MATROSKA_HEADER.match(read(end, _LONGEST_MARK)) else size)
    if _last_element(read, size) not in (CUES, TAGS):  # These are written after all the rest.
        raise JobFailure(Code.SOURCE_TRUNCATED)
    return Take(size)


def _last_element(read: ReadAt, size: int) -> bytes | None:
    """Its name, if it ends exactly where the file does."""
    for position in islice(_last_clusters(read, size), 4):  # Picture data may look like one.
        for _ in range(MAX_PARTS):
            if not (element := element_at(read, position)):
                break
            name, content, length = element
            if (position := content + (length or 0)) == size:
                return name
    return None


def _last_clusters(read: ReadAt, size: int) -> Iterator[int]:
    for end in range(size, max(0, size - _MAX_CLUSTER_BYTES), -_SCAN_BYTES):
        start = max(0, end - _SCAN_BYTES)
        content = read(start, end - start + len(CLUSTER) - 1)
        before = len(content)
        while (before := content.rfind(CLUSTER, 0, before)) >= 0:
            yield start + before


def _avi(read: ReadAt, size: int) -> Take:
    position = 0
    for _ in range(MAX_PARTS):  # A large one has several parts.
        header = read(position, 12)
        length = int.from_bytes(header[4:8], "little")
        if not header.startswith(b"RIFF") or length in (0, 0xFFFFFFFF):
            break
        if position and header.endswith(b"AVI "):
            return Take(position)
        if position + 8 + length > size and not _ends_with_index(read, position + 12, size):
            raise JobFailure(Code.SOURCE_TRUNCATED)
        position += 8 + length + length % 2
    return Take(size)


def _ends_with_index(read: ReadAt, position: int, size: int) -> bool:
    for _ in range(16):
        header = read(position, 8)
        length = int.from_bytes(header[4:], "little")
        position += 8 + length + length % 2
        if header.startswith(b"idx1"):
            return position == size
    return False


def _asf(read: ReadAt, size: int) -> Take:
    _check_whole(InputFormat.WMV, read, size)
    stated = int.from_bytes(asf_properties(read)[24:32], "little")
    return Take(stated if stated and read(stated, 16) == read(0, 16) else size)


def _ogg(read: ReadAt, size: int) -> Take:
    position = 0
    for _ in range(64):  # Each stream has a first page, and these come together.
        page = read(position, 27 + 255)
        if len(page) < 27 or not _OGG_HEADER.match(page):
            break
        position += ogg_page_bytes(page)
    size = _find(_OGG_HEADER, read, position, size) or size
    _check_whole(InputFormat.OGG, within(read, 0, size), size)
    return Take(size)


def _flv(read: ReadAt, size: int) -> Take:
    """A recorder fills in the duration and the file's size when it finishes."""
    head = read(0, 4096)

    def stated(name: bytes) -> float:
        found = re.search(name + rb"\0(.{8})", head, re.DOTALL)
        return float(struct.unpack(">d", found[1])[0]) if found else 0

    if stated(b"filesize") != size:
        size = _find(_FLV_HEADER, read, 1, size) or size
    stopped = is_cut_short(InputFormat.FLV, within(read, 0, size), size)
    if stopped and stated(b"duration") > 0:
        raise JobFailure(Code.SOURCE_TRUNCATED)
    return Take(size, live=stopped, stopped=stopped)


def _ts(read: ReadAt, size: int) -> Take:
    """Its packets are all of one size, and each begins with G."""
    size = change_of_streams(read, size) or size
    whole = any(
        read(size - last, 1) + read(size - last - step, 1) == b"GG"
        for last, step in ((188, 188), (188, 192), (204, 204))
    )
    return Take(size, stopped=not whole)


_FIRST_TAKE: dict[InputFormat, Callable[[ReadAt, int], Take]] = {
    InputFormat.MP4: _mp4,
    InputFormat.MOV: _mp4,
    InputFormat.THREE_GP: _mp4,
    InputFormat.MKV: _matroska,
    InputFormat.WEBM: _matroska,
    InputFormat.AVI: _avi,
    InputFormat.WMV: _asf,
    InputFormat.OGG: _ogg,
    InputFormat.FLV: _flv,
    InputFormat.TS: _ts,
}
