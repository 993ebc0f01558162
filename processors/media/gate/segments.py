"""Decode one segment of a stream by itself, as a player does after a seek or a change of rung.

This is nearly all of the work of checking a stream, and any process can do any share of it.
"""

import io
from itertools import pairwise
from typing import NamedTuple

import av
from av.container import InputContainer

from processors.media.gate.playback import MAX_PIXELS, flawless, make_strict, size_shown
from processors.media.picture.geometry import Size
from processors.media.reading.codec_names import codec_name
from processors.media.reading.container import demux, open_container
from processors.media.reading.sound import SILENT, peak
from processors.media.reading.source import Source
from processors.media.reading.tracks import UNDETERMINED
from processors.media.reading.truncation import is_cut_short
from schemas.codes import Code, JobFailure
from schemas.formats import InputFormat

MAX_SEGMENT_BYTES = 256 * 2**20
SEAMLESS_SECONDS = 0.005
"""Times may be rounded to the millisecond. No frame is this short."""


class Played(NamedTuple):
    start: float
    end: float
    codec: str
    size: Size | None
    """None for sound."""
    peak: float
    """The highest level of the sound, exact only while it is near silence."""
    language: str


def play_segment(init: bytes, segment: bytes) -> Played:
    source = Source(io.BytesIO(init + segment))
    if source.format is not InputFormat.MP4 or b"mvex" not in init:
        raise JobFailure(Code.OUTPUT_WRONG_FORMAT, "The stream is not in fragmented MP4.")
    if not segment or is_cut_short("mp4", source.read_at, source.size):
        raise JobFailure(Code.OUTPUT_TRUNCATED)
    try:
        with open_container(source, MAX_PIXELS) as container:
            return _decode(container)
    except av.FFmpegError:
        raise JobFailure(Code.OUTPUT_CORRUPT) from None


def _decode(container: InputContainer) -> Played:
    stream = container.streams[0] if len(container.streams) == 1 else None
    if not isinstance(stream, av.VideoStream | av.AudioStream):
        raise JobFailure(
            Code.OUTPUT_WRONG_FORMAT, "The stream's sound is not a rendition of its own."
        )
    if not (stream.codec_context and (codec := codec_name(stream.codec_context))):
        raise JobFailure(Code.OUTPUT_WRONG_CODEC)
    packets = list(demux(container, [stream]))
    if not (packets and packets[0].is_keyframe) or any(each.is_corrupt for each in packets):
        raise JobFailure(Code.OUTPUT_CORRUPT)
    tick = float(stream.time_base or 0)
    times = sorted(
        ((p.pts or 0) * tick, ((p.pts or 0) + (p.duration or 0)) * tick) for p in packets
    )
    if any(abs(start - end) > SEAMLESS_SECONDS for (_, end), (start, _) in pairwise(times)):
        raise JobFailure(Code.OUTPUT_CORRUPT, "A segment of the stream has a gap.")
    sizes, level = [], 0.0
    make_strict(stream)
    # Deblocking only smooths pixels, which nothing here looks at. It finds no error.
    stream.codec_context.options |= {"skip_loop_filter": "all"}
    for frame in flawless(f for packet in (*packets, None) for f in stream.decode(packet)):
        if isinstance(frame, av.AudioFrame):
            level = level if level >= SILENT else max(level, min(1, peak(frame)))
        elif isinstance(stream, av.VideoStream):
            sizes.append(size_shown(frame, stream))
    # A decoder drops, and says nothing of, a frame that refers to an earlier segment.
    if stream.type == "video" and (len(sizes) != len(packets) or len(set(sizes)) > 1):
        raise JobFailure(Code.OUTPUT_CORRUPT)
    size = next(iter(sizes), None)
    return Played(times[0][0], times[-1][1], codec, size, level, stream.language or UNDETERMINED)
