"""Open a video file with FFmpeg, and pick the streams that a player would."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import av
from av.container import InputContainer
from av.stream import Disposition, Stream

from processors.media.memory import reserve
from processors.media.reading.source import Positioned, Source
from processors.media.reading.takes import Take
from schemas.codes import Code, JobFailure
from schemas.formats import InputFormat

if TYPE_CHECKING:
    Packet = av.Packet[Any]
else:
    Packet = av.Packet  # Only its stub is generic.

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
    InputFormat.MXF: "mxf",
    InputFormat.DV: "dv",
    InputFormat.GIF: "gif",
}
_SMALL_PIXELS = 4096 * 2304
_PROBE_BYTES_A_PIXEL = 10
_NO_DECODER = {"codec_whitelist": "none", "probesize": "32"}
_NO_ROOM = {"max_pixels": "1", "video_size": "1x1"}
"""With its true size the decoder would not open, and the stream would lose its rotation."""
_NOT_THE_FILM = Disposition.attached_pic | Disposition.timed_thumbnails | Disposition.still_image


class _Excerpt(Positioned):
    """Part of a source, with a position of its own, so that several demuxers can read at once."""

    def __init__(self, source: Source, take: Take) -> None:
        self._source = source
        self._start, self.size = take.start, take.size - take.unusable

    def read(self, count: int = -1, /) -> bytes:
        left = self.size - self._position if self._position >= 0 else 0
        self._source.seek(self._start + self._position)
        data = self._source.read(max(0, left if count < 0 else min(count, left)))
        self._position += len(data)
        return data


def open_container(source: Source, max_pixels: int, take: Take | None = None) -> InputContainer:
    """With the demuxer that the signature names, so that no playlist is ever followed."""
    if is_mp4(source) and (container := _open_undecoded(source, take)):
        return container
    # A large frame is held back until there is memory for it.
    container = _open(source, decoder_options(min(max_pixels, _SMALL_PIXELS)), take)
    pixels = max(
        (each.width * each.height for each in films(container) if each.codec_context), default=0
    )
    if _SMALL_PIXELS < pixels <= max_pixels:
        container.close()
        reserve(_PROBE_BYTES_A_PIXEL * pixels)
        return _open(source, decoder_options(max_pixels), take)
    return container


def _open_undecoded(source: Source, take: Take | None) -> InputContainer | None:
    """Opening decodes a frame if it has room. The usual codecs state all in their headers."""
    with _open(source, _NO_DECODER, take) as header:
        contexts = [each.codec_context for each in films(header)]
        if not all(each and each.name in ("h264", "hevc") for each in contexts):
            return None
        stated = [(each.width, each.height, True) for each in contexts]
    container = _open(source, _NO_ROOM, take)
    # Where the sizes differ, the container's may be a crop, which the decoder must be told of.
    if stated == [(each.width, each.height, bool(each.format)) for each in films(container)]:
        return container
    container.close()
    return None


def _open(source: Source, room: dict[str, str], take: Take | None) -> InputContainer:
    name = _DEMUXERS[source.format]
    return av.open(
        _Excerpt(source, take or Take(source.size)),
        "r",
        format=name,
        container_options={"format_whitelist": name, "fflags": "-genpts"},
        # Opening decodes a frame or more, only to learn their format.
        options=room | {"skip_loop_filter": "all", "skip_idct": "all"},
        metadata_errors="replace",
    )


def decoder_options(max_pixels: int) -> dict[str, str]:
    # Decoders count their padding too. The exact limit is applied to the stated size.
    return {"max_pixels": str(min(max_pixels + 2**21, 2**31 - 1))}


def demux(container: InputContainer, streams: Sequence[Stream]) -> Iterator[Packet]:
    for packet in container.demux(streams):
        if packet.size:
            yield packet
        elif packet.dts is None:
            return  # PyAV's end markers. It fails on those of a stream that began in mid-file.


def is_mp4(source: Source) -> bool:
    """Or one of its relatives, which time and index their packets alike."""
    return _DEMUXERS[source.format] == "mov"


def films(container: InputContainer) -> list[av.VideoStream]:
    return [each for each in container.streams.video if not each.disposition & _NOT_THE_FILM]


def main_video(container: InputContainer) -> av.VideoStream:
    if not (video := max(films(container), key=_preference, default=None)):
        raise JobFailure(Code.NO_VIDEO if container.streams else Code.SOURCE_UNREADABLE)
    if video.codec_context is None:
        raise unknown_codec("picture", "H.264")
    return video


def unknown_codec(part: str, usual: str) -> JobFailure:
    return JobFailure(
        Code.UNSUPPORTED_INPUT,
        f"This video's {part} is in a codec that we cannot decode. Export it with {usual}.",
    )


def _preference(stream: Stream) -> tuple[bool, bool]:
    return stream.codec_context is not None, bool(stream.disposition & Disposition.default)
