"""A video file's packets, from any time on. Times are seconds from where a player starts."""

import math
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import av
from av.container import InputContainer
from av.stream import Discard, Disposition

from processors.media.source import Source
from schemas.codes import Code, JobFailure
from schemas.formats import InputFormat

SLACK = 0.001
"""Times this close are the same: Matroska rounds to the millisecond."""

_DEMUXERS = {
    InputFormat.MP4: "mov",
    InputFormat.MOV: "mov",
    InputFormat.THREE_GP: "mov",
    InputFormat.MKV: "matroska",
    InputFormat.WEBM: "matroska",
    InputFormat.AVI: "avi",
    InputFormat.FLV: "flv",
    InputFormat.TS: "mpegts",
    InputFormat.PS: "mpeg",
    InputFormat.WMV: "asf",
    InputFormat.OGG: "ogg",
}
_NOT_THE_FILM = Disposition.attached_pic | Disposition.timed_thumbnails | Disposition.still_image
_MAX_HELD_BYTES = 32 * 2**20


class Ends(NamedTuple):
    last_frame: float
    """When the last picture appears."""
    picture: float
    everything: float


def open_container(source: Source, max_pixels: int) -> InputContainer:
    """With the demuxer that the signature names, so that no playlist is ever followed."""
    name = _DEMUXERS[source.format]
    source.seek(0)
    return av.open(
        source,
        "r",
        format=name,
        container_options={"format_whitelist": name, "fflags": "-genpts"},
        options=decoder_options(max_pixels),
        metadata_errors="replace",
    )


def decoder_options(max_pixels: int) -> dict[str, str]:
    # Decoders count their padding too. The exact limit is applied to the stated size.
    return {"max_pixels": str(min(max_pixels + 2**21, 2**31 - 1))}


class Demuxer:
    def __init__(self, source: Source, max_pixels: int, *, sound: bool) -> None:
        self._source = source
        self._max_pixels = max_pixels
        self._sound = sound
        self._open()
        self._origin = (self._container.start_time or 0) / av.time_base

    def _open(self) -> None:
        try:
            self._container = open_container(self._source, self._max_pixels)
        except av.FFmpegError:
            raise JobFailure(Code.SOURCE_UNREADABLE) from None
        streams = self._container.streams
        films = [stream for stream in streams.video if not stream.disposition & _NOT_THE_FILM]
        if not films:
            raise JobFailure(Code.NO_VIDEO if streams else Code.SOURCE_UNREADABLE)
        self.video = max(films, key=_preference)
        if self.video.codec_context is None:
            raise JobFailure(Code.UNSUPPORTED_INPUT)
        sounds = [each for each in streams.audio if each.codec_context and each.sample_rate]
        self.audio = max(sounds, key=_preference) if sounds and self._sound else None
        self._wanted = [stream for stream in (self.video, self.audio) if stream]
        for stream in streams:
            if stream not in self._wanted:
                stream.discard = Discard.all
        self.video.codec_context.options = decoder_options(self._max_pixels)
        self._at_start = True

    def close(self) -> None:
        self._container.close()

    def stated_seconds(self) -> float | None:
        """Costs nothing, but may be a little off."""
        if self.video.duration and self.video.time_base:
            return self.seconds(self.video, (self.video.start_time or 0) + self.video.duration)
        return (self._container.duration or 0) / av.time_base or None

    def index_overruns(self) -> bool:
        entries = self.video.index_entries
        return len(entries) > 0 and entries[-1].pos + entries[-1].size > self._source.size

    def ends(self) -> Ends:
        """Measured on the last packets."""
        for lead in (2, 30, math.inf):
            self._seek((self.stated_seconds() or 0) - lead)
            last_frame = picture = everything = 0.0
            for packet in self._packets():
                if not packet.is_discard and (at := self.time_of(packet)) is not None:
                    end = at + self._length_of(packet)
                    everything = max(everything, end)
                    if packet.stream is self.video:
                        last_frame, picture = max(last_frame, at), max(picture, end)
            if picture:
                return Ends(last_frame, picture, everything)
        raise JobFailure(Code.SOURCE_UNREADABLE)

    def keyframe_near(self, at: float) -> av.Packet | None:
        self._seek(at)
        keyframes = (p for p in self._packets() if p.stream is self.video and p.is_keyframe)
        return next(keyframes, None)

    def packets_from(self, start: float) -> Iterator[av.Packet]:
        """Video from the last keyframe at or before `start`, and sound from just before it."""
        # Sound may be stored ahead of its picture, and a seek may land after the keyframe.
        for lead in (1 if self.audio else 0, 4, 30, math.inf):
            self._seek(start - lead)
            from_the_top = self._at_start
            packets = self._packets()
            if (held := self._run_up(packets, start, keyed=from_the_top)) is not None:
                break
        return chain(held or (), packets)

    def _run_up(
        self, packets: Iterator[av.Packet], start: float, *, keyed: bool
    ) -> list[av.Packet] | None:
        pictures: list[av.Packet] = []
        sounds: list[av.Packet] = []
        held_bytes = 0
        for packet in packets:
            at = self.time_of(packet)
            if packet.stream is not self.video:
                if at is None or at + self._length_of(packet) > start - 0.5:
                    sounds.append(packet)
                continue
            if packet.is_keyframe and at is not None and at <= start + SLACK:
                pictures, held_bytes, keyed = [], 0, True
            if keyed:
                pictures.append(packet)
                held_bytes += packet.size
            if (at is not None and at > start + SLACK) or held_bytes > _MAX_HELD_BYTES:
                break
        return pictures + sounds if keyed else None

    def _seek(self, at: float) -> None:
        if at > 0 and self.video.time_base:
            try:
                ticks = round((at + self._origin) / self.video.time_base)
                self._container.seek(ticks, stream=self.video)
            except av.FFmpegError:
                self._at_start = False
            else:
                self._at_start = False
                return
        if not self._at_start:  # A seek to the start can miss the first frames.
            self.close()
            self._open()

    def _packets(self) -> Iterator[av.Packet]:
        self._at_start = False
        try:
            yield from (packet for packet in self._container.demux(self._wanted) if packet.size)
        except av.FFmpegError:
            raise JobFailure(Code.SOURCE_UNREADABLE) from None
        self._source.raise_failure()

    def seconds(self, stream: av.stream.Stream, ticks: int) -> float:
        return ticks * float(stream.time_base or 0) - self._origin

    def time_of(self, packet: av.Packet) -> float | None:
        ticks = packet.dts if packet.pts is None else packet.pts
        return None if ticks is None else self.seconds(packet.stream, ticks)

    def _length_of(self, packet: av.Packet) -> float:
        if packet.duration or packet.stream is not self.video:
            return (packet.duration or 0) * float(packet.time_base)
        return 1 / float(self.video.guessed_rate or 30)


def _preference(stream: av.stream.Stream) -> tuple[bool, bool]:
    return stream.codec_context is not None, bool(stream.disposition & Disposition.default)
