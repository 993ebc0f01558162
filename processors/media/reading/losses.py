"""Pictures that damage has taken out of a container.

The demuxer steps over them in silence, and what is left looks like a pause in a screen recording.
So wherever time jumps, the bytes between the two pictures are looked at.
"""

from bisect import bisect_right
from collections import deque
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import av

from processors.media.reading.chains import IS_WHOLE
from processors.media.reading.container import Packet
from processors.media.reading.demuxer import Demuxer
from processors.media.reading.source import Source
from processors.media.reading.takes import within
from schemas.formats import InputFormat

_MATROSKA = (InputFormat.MKV, InputFormat.WEBM)
_WHOLE_TO_THE_END = (*_MATROSKA, InputFormat.OGG)
"""In the others, an index or half a packet may follow the last picture."""


class Loss(NamedTuple):
    """One before the first picture or after the last is placed just inside the video."""

    start: float
    end: float

    def seconds_within(self, start: float, end: float) -> float:
        return max(0, min(self.end, end) - max(self.start, start))


class _Place(NamedTuple):
    position: int
    is_cut: bool


def pictures_noting_losses(
    source: Source, demuxer: Demuxer, start: float, losses: set[Loss]
) -> Iterator[Packet]:
    if source.format is InputFormat.AVI:
        return _against_index(demuxer, start, losses)
    if source.format in IS_WHOLE:
        return _across_jumps(source, demuxer, start, losses)
    return demuxer.pictures_from(start)


def _across_jumps(
    source: Source, demuxer: Demuxer, start: float, losses: set[Loss]
) -> Iterator[Packet]:
    take, offset, frame = demuxer.placed.take, demuxer.placed.offset, demuxer.frame_seconds
    read = within(source.read_at, take.start, take.start + take.size)
    is_whole = partial(IS_WHOLE[source.format], read)
    is_matroska = source.format in _MATROSKA
    # In Ogg and MPEG-TS the damage may lie one place before the jump.
    recent: deque[_Place] = deque(maxlen=2)
    until = offset
    for packet in demuxer.pictures_from(start):
        # The order of storing has no jumps from B-frames, but Matroska does not time it.
        ticks = packet.pts if is_matroska else packet.dts
        at = until if ticks is None else demuxer.seconds(packet.stream, ticks)
        position = packet.pos or (recent[-1].position if recent else 0)
        if not recent:
            until = at
            if is_matroska and start <= offset and not is_whole(0, position):
                late = (demuxer.container.start_time or 0) / av.time_base
                losses.add(Loss(offset, max(at, offset + late)))
        elif at > until + frame / 2:
            # Joined recordings have a cut packet too, but go on with a keyframe.
            dropped = any(place.is_cut for place in recent) and not packet.is_keyframe
            if dropped or not is_whole(recent[0].position, position):
                losses.add(Loss(until, at))
        until = max(until, at + frame)
        if not recent or position != recent[-1].position:
            recent.append(_Place(position, packet.is_corrupt))
        yield packet
    if recent and source.format in _WHOLE_TO_THE_END and not take.stopped:
        stated = demuxer.stated_seconds()
        missing = stated - until if stated else frame
        if missing > frame / 2 and not is_whole(recent[0].position, take.size):
            losses.add(Loss(until - missing, until))


def _against_index(demuxer: Demuxer, start: float, losses: set[Loss]) -> Iterator[Packet]:
    """AVI's times are only a count, so they do not jump. They fall behind those of its index."""
    behind = 0.0
    for packet in demuxer.pictures_from(start):
        index = packet.stream.index_entries
        number = bisect_right(index, packet.pos or 0, key=lambda entry: entry.pos) - 1
        if number >= 0 and (at := demuxer.time_of(packet)) is not None and packet.dts is not None:
            lag = (index[number].timestamp - packet.dts) * float(packet.time_base)
            if lag > behind:
                losses.add(Loss(at, at + lag - behind))
                behind = lag
        yield packet
