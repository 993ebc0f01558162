"""An admitted video: its shape and length, and its decoded frames from any time on."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from fractions import Fraction
from itertools import chain, islice

import av

from processors.media.picture.colour import is_transparent
from processors.media.picture.geometry import Orientation, Size, displayed_size
from processors.media.reading.container import Packet, unknown_codec
from processors.media.reading.demuxer import SLACK, Demuxer, Ends
from processors.media.reading.losses import Loss, pictures_noting_losses
from processors.media.reading.presentation import presentation_of, side_data_of
from processors.media.reading.sizes import (
    CLOSER_LOOKS,
    FIRST_LOOKS,
    may_change_size,
    may_state_size,
    usual_size,
)
from processors.media.reading.source import Source
from processors.media.reading.stubs import stub_of
from processors.media.reading.timeline import Survey, Timeline
from schemas.codes import Code, JobFailure
from schemas.operations.inputs import InputLimits

TIME_BASE = Fraction(1, 1_000_000)
"""Every frame leaves here timed in these units, from where a player starts."""

_MAX_BAD_PACKETS_IN_A_ROW = 600

_Wanted = Callable[[Packet], bool]


def _any(_: Packet) -> bool:
    return True


class Clip:
    def __init__(
        self,
        source: Source,
        timeline: Timeline,
        limits: InputLimits,
        *,
        sound: bool,
        size: Size | None = None,
    ) -> None:
        """`size` is the usual one, if that is known."""
        self._source = source
        self._limits = limits
        self.timeline = timeline
        self.notify = source.notify
        self.damaged_frames = 0
        self.losses: set[Loss] = set()
        """Found as the pictures are read."""
        video = timeline.first.video
        source.admit(limits, pixels=video.width * video.height)
        self.has_sound = sound and timeline.tracks.all_sounds > 0
        if self.has_sound and not timeline.tracks.sounds:  # A silent copy would be wrong.
            raise unknown_codec("sound", "AAC")
        self.rates = [rate for rate in (video.guessed_rate, video.average_rate) if rate]
        self._shapes: dict[float, tuple[Fraction, Orientation]] = {}
        """Of each take that has been decoded, by when it begins. A phone may turn in between."""
        self.presentation = presentation_of(video)
        first = self._first_frame()
        self.side_data = side_data_of(first)
        """Of the first frame."""
        self.presentation.check_colours(first, self.side_data)
        self.size = size or self.size_of(first)
        self.is_transparent = is_transparent(first)
        del first  # It may take hundreds of megabytes.
        self.has_captions_in_picture = "A53_CC" in self.side_data
        self.seconds = timeline.estimate()
        """About how long the picture lasts. `ends` is exact, and costs more."""
        source.admit(limits, seconds=self.seconds)
        if not size and may_change_size(video):
            self.size = self._usual_size()
        if timeline.stopped:
            self.notify(
                "recording_interrupted",
                "The recording stops without a proper end. All that could be played was used.",
            )

    @property
    def ends(self) -> Ends:
        return self.timeline.ends

    def size_of(self, frame: av.VideoFrame) -> Size:
        """As a player shows it. A recording of a call can change size as it goes."""
        kept = self.presentation.margins_of(frame).inside(Size(frame.width, frame.height))
        return displayed_size(kept, *self.shape_of(frame))

    def shape_of(self, frame: av.VideoFrame) -> tuple[Fraction, Orientation]:
        """Its pixel aspect, and how it is turned."""
        begun = (offset for offset in self._shapes if offset <= frame.time + SLACK)
        return self._shapes[max(begun, default=min(self._shapes))]

    def _usual_size(self) -> Size:
        def sizes_near(shares: Iterable[float], only: _Wanted) -> list[tuple[float, Size]]:
            frames = self.keyframes_near((share * self.seconds for share in shares), only)
            return [(frame.time, self.size_of(frame)) for frame in frames]

        # Without an index, the keyframe that is found lies after the time asked for.
        indexed = self.timeline.can_seek
        sizes = sizes_near(FIRST_LOOKS if indexed else CLOSER_LOOKS, may_state_size)
        if indexed and any(size != self.size for _, size in sizes):
            sizes += sizes_near(CLOSER_LOOKS, _any)
        self.damaged_frames = 0
        return usual_size([(0, self.size), *sizes], self.seconds)

    def span(self, start: float, at_most: float | None) -> float:
        """How long a copy is that begins at `start`."""
        if start >= self.ends.everything - SLACK:
            raise JobFailure(Code.TIME_OUT_OF_RANGE)
        self._source.admit(self._limits, seconds=self.ends.everything)
        # A download that stopped early has its full size and header, and then zeros.
        ends_blank = not any(self._source.read_at(self._source.size - 512, 512))
        if ends_blank and not self.timeline.stopped and self.ends.everything < self.seconds - 1:
            raise JobFailure(Code.SOURCE_UNREADABLE)
        rest = self.ends.everything - start
        return min(rest, at_most or rest)

    def keyframes_near(
        self, times: Iterable[float], only: _Wanted = _any
    ) -> Iterator[av.VideoFrame]:
        """Each only once, and none that is damaged. Nothing between them is read or decoded."""
        times = list(times)
        takes = self.timeline.takes
        for take, end in zip(takes, [*(each.offset for each in takes[1:]), math.inf], strict=True):
            if within := [at for at in times if take.offset <= at < end]:
                for demuxer in islice(self.timeline.demuxers(take.offset), 1):
                    packets = filter(only, demuxer.keyframes_near(within))
                    yield from self._keyframes_of(demuxer, packets)

    def keyframe_bytes(self, times: Iterable[float]) -> dict[float, int]:
        """The stored size of each keyframe near these times, by its time. Needs an index."""
        demuxer = self.timeline.first
        timed = ((demuxer.time_of(each), each.size) for each in demuxer.keyframes_near(times))
        return {at: size for at, size in timed if at is not None}

    def _keyframes_of(self, demuxer: Demuxer, packets: Iterable[Packet]) -> Iterator[av.VideoFrame]:
        # All are read first: a seek empties the decoder, whose threads work on several at once.
        waiting = {}
        for packet in packets:
            packet.pts = packet.dts if packet.pts is None else packet.pts
            waiting[packet.pts] = packet
        yield from self._decode_keyframes(demuxer, list(waiting.values()), waiting)
        # In open groups of pictures, the decoder drops those that seem to be out of order.
        for packet in list(waiting.values()):
            yield from self._decode_keyframes(demuxer, [packet], waiting)

    def _decode_keyframes(
        self, demuxer: Demuxer, packets: list[Packet], waiting: dict[int | None, Packet]
    ) -> Iterator[av.VideoFrame]:
        demuxer.decoder.flush_buffers()
        for packet in (*packets, None):
            for frame in self._decode(demuxer, packet) or ():
                waiting.pop(frame.pts, None)
                if not frame.is_corrupt:
                    yield _at(demuxer.seconds(demuxer.video, frame.pts or 0), frame)

    def pictures(self, start: float = 0) -> Iterator[av.VideoFrame]:
        """From the keyframe before `start`. Each is on screen until the next."""
        for demuxer in self.timeline.demuxers(start):
            next_at = max(start, demuxer.placed.offset)
            bad_in_a_row = 0
            packets = pictures_noting_losses(self._source, demuxer, next_at, self.losses)
            for packet in chain(packets, [None]):
                frames = self._decode(demuxer, packet)
                bad_in_a_row = bad_in_a_row + 1 if frames is None else 0
                if bad_in_a_row > _MAX_BAD_PACKETS_IN_A_ROW:
                    raise JobFailure(Code.SOURCE_UNREADABLE)
                for frame in frames or ():
                    at = next_at if (stated := demuxer.shown_at(frame)) is None else stated
                    next_at = at + demuxer.frame_seconds
                    yield _at(at, frame)

    def _first_frame(self) -> av.VideoFrame:
        """For its size, format and side data. Its picture counts only if it has alpha."""
        demuxer = self.timeline.first
        first = list(demuxer.keyframes_near([0]))
        frames = chain(
            self._stubs_of(demuxer, first), self._keyframes_of(demuxer, first), self.pictures()
        )
        if (frame := next(frames, None)) is None:
            raise JobFailure(Code.SOURCE_UNREADABLE)
        self.damaged_frames = 0
        return frame

    def _stubs_of(self, demuxer: Demuxer, keyframes: list[Packet]) -> Iterator[av.VideoFrame]:
        for stub in filter(None, map(stub_of, keyframes)):
            for packet in (stub, None):
                yield from (_at(0, frame) for frame in self._decode(demuxer, packet) or ())

    def _decode(self, demuxer: Demuxer, packet: Packet | None) -> list[av.VideoFrame] | None:
        """None for a damaged packet. Players go on past a few, and so do we."""
        try:
            frames = demuxer.decoder.decode(packet)
        except av.FFmpegError as error:
            if isinstance(error, MemoryError):
                raise
            self.damaged_frames += 1
            return None
        for frame in frames:
            self._source.admit(self._limits, pixels=frame.width * frame.height)
            self.damaged_frames += frame.is_corrupt
            if (offset := demuxer.placed.offset) not in self._shapes:
                self._shapes[offset] = (
                    self.presentation.pixel_aspect(pixel_aspect_of(demuxer.video)),
                    orientation_of(frame),
                )
        return frames


def _at(seconds: float, frame: av.VideoFrame) -> av.VideoFrame:
    frame.pts, frame.time_base, frame.duration = round(seconds / TIME_BASE), TIME_BASE, 0
    return frame


@contextmanager
def open_clip(
    source: Source, limits: InputLimits, *, sound: bool = False, survey: Survey | None = None
) -> Iterator[Clip]:
    source.admit(limits)
    with closing(Timeline(source, limits.max_pixels, survey)) as timeline:
        yield Clip(source, timeline, limits, sound=sound, size=survey.size if survey else None)


def orientation_of(frame: av.VideoFrame) -> Orientation:
    matrix = side_data_of(frame).get("DISPLAYMATRIX")
    return Orientation() if matrix is None else Orientation.of_matrix(matrix)


def pixel_aspect_of(video: av.VideoStream) -> Fraction:
    stated = video.sample_aspect_ratio
    return stated if stated and 1 / 8 <= stated <= 8 else Fraction(1)
