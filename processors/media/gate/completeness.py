"""Whether a demuxer finds every frame that a file holds.

Where the container is damaged it skips ahead or stops, and reports no error. What is left decodes,
and its times look like a pause or an early end. So what it finds is compared with what is stored.
"""

import re
from itertools import groupby

import av
from av.container import InputContainer

from processors.media.reading.container import demux, films
from processors.media.reading.source import Source
from processors.media.reading.structure import BLOCKS, SEGMENT, Box, boxes, element_at, elements
from schemas.codes import Code, JobFailure

_EVERY_PACKET = {
    "ignore_editlist": "1",
    "ignore_chapters": "1",
    "codec_whitelist": "none",
    "probesize": "32",
}
"""And none is decoded."""
_EMPTY_BLOCK_BYTES = 4
_MAX_MP3_FRAME_BYTES = 2881
_ID3_HEADER = re.compile(rb"ID3.{7}", re.DOTALL)


def check_complete(output: Source, name: str) -> None:
    """Raises FFmpeg's errors as they are."""
    if name in _CHECKS and not _CHECKS[name](output):
        raise JobFailure(Code.OUTPUT_CORRUPT, "The result is damaged, and has lost some frames.")


def _open(output: Source, demuxer: str) -> InputContainer:
    output.seek(0)
    options = _EVERY_PACKET | {"format_whitelist": demuxer}
    return av.open(output, "r", demuxer, container_options=options, metadata_errors="replace")


def _webm(output: Source) -> bool:
    stored = 0
    for element in elements(output.read_at, 0, _end_of_segment(output)):
        if element is None:
            return False
        if element.content + (element.length or 0) > output.size:
            raise JobFailure(Code.OUTPUT_TRUNCATED)
        stored += element.name in BLOCKS and (element.length or 0) > _EMPTY_BLOCK_BYTES
    with _open(output, "matroska") as container:
        # A block may hold several packets.
        found = groupby(packet.pos for packet in demux(container, list(container.streams)))
        return sum(1 for _ in found) >= stored


def _end_of_segment(output: Source) -> int:
    segment = element_at(output.read_at, output.head.find(SEGMENT))
    return segment.content + segment.length if segment and segment.length else output.size


def _mp4(output: Source) -> bool:
    parts = list(boxes(output.read_at, 0, output.size))
    with _open(output, "mov") as container:
        if not any(_announces_fragments(output, box) for box in parts):
            streams = (*films(container), *container.streams.audio)
            return all(len(each.index_entries) >= each.frames for each in streams)
        found = sum(packet.size for packet in demux(container, list(container.streams)))
    stored = sum(box.end - box.content for box in parts if box.kind == b"mdat")
    return parts[-1].end == output.size and found >= stored


def _announces_fragments(output: Source, box: Box) -> bool:
    inside = boxes(output.read_at, box.content, box.end) if box.kind == b"moov" else ()
    return any(each.kind == b"mvex" for each in inside)


def _mp3(output: Source) -> bool:
    """FFmpeg skips anything before the first frame, and zeros before any other."""
    start = 0
    while _ID3_HEADER.match(header := output.read_at(start, 10)):
        start += 10 + sum(byte << 7 * place for place, byte in enumerate(header[:5:-1]))
    with _open(output, "mp3") as container:
        first = None
        for packet in demux(container, container.streams.audio):
            first = packet.pos if first is None else first
            if packet.size > _MAX_MP3_FRAME_BYTES and bytes(packet).startswith(b"\0"):
                return False
    # Padding may come first, and then one frame that only describes the rest.
    skipped = output.read_at(start, (first or 0) - start).lstrip(b"\0")
    return len(skipped) <= _MAX_MP3_FRAME_BYTES


_CHECKS = {"webm": _webm, "mp4": _mp4, "m4a": _mp4, "mp3": _mp3}
