"""Pictures that damage has taken out of a Matroska file.

The demuxer steps over them in silence, and what is left looks like a pause in a screen recording.
So wherever time jumps, the bytes between the two pictures are looked at.
"""

from collections.abc import Iterator
from typing import NamedTuple

import av

from processors.media.reading.container import Packet
from processors.media.reading.demuxer import Demuxer
from processors.media.reading.source import Source
from processors.media.reading.structure import BLOCKS, CUES, element_at, elements
from processors.media.reading.takes import within
from processors.media.reading.truncation import ReadAt
from schemas.formats import InputFormat


class Loss(NamedTuple):
    """One before the first picture or after the last is placed just inside the video."""

    start: float
    end: float

    def seconds_within(self, start: float, end: float) -> float:
        return max(0, min(self.end, end) - max(self.start, start))


def pictures_noting_losses(
    source: Source, demuxer: Demuxer, start: float, losses: set[Loss]
) -> Iterator[Packet]:
    packets = demuxer.pictures_from(start)
    if source.format not in (InputFormat.MKV, InputFormat.WEBM):
        yield from packets
        return
    take, offset, frame = demuxer.placed.take, demuxer.placed.offset, demuxer.frame_seconds
    read = within(source.read_at, take.start, take.start + take.size)
    block, shown_until = None, offset
    for packet in packets:
        at, position = demuxer.time_of(packet) or 0, packet.pos or 0
        if block is None:
            if start <= offset and not _is_whole(read, 0, position):
                late = (demuxer.container.start_time or 0) / av.time_base
                losses.add(Loss(offset, max(at, offset + late)))
        elif at > shown_until + frame / 2 and not _is_whole_after(read, block, position):
            losses.add(Loss(shown_until, at))
        block, shown_until = position, max(shown_until, at + frame)
        yield packet
    if block and not take.stopped and not _is_whole_after(read, block, take.size):
        stated = demuxer.stated_seconds()
        missing = stated - shown_until if stated else frame
        losses.add(Loss(shown_until - missing, shown_until))


def _is_whole_after(read: ReadAt, block: int, end: int) -> bool:
    """A packet tells where its block's content begins. The header has two to nine bytes."""
    return any(
        _is_whole(read, header, end)
        for header in range(block - 2, block - 10, -1)
        if (found := element_at(read, header)) and found.name in BLOCKS and found.content == block
    )


def _is_whole(read: ReadAt, start: int, end: int) -> bool:
    for element in elements(read, start, end):
        if element is None:
            return False
        if element.name == CUES:  # The index comes last, and junk after it costs no picture.
            break
    return True
