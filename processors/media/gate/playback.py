"""Read an output as strictly as the least forgiving player would, to its last frame."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import av
from av.container import InputContainer
from av.stream import Stream
from pymediainfo import MediaInfo

from processors.media.gate.completeness import check_complete
from processors.media.picture.geometry import Size, displayed_size
from processors.media.reading.clip import orientation_of, pixel_aspect_of
from processors.media.reading.container import decoder_options, open_container
from processors.media.reading.pillow_formats import PILLOW_ERRORS, exif_orientation, open_picture
from processors.media.reading.sound import SILENT, peak
from processors.media.reading.source import Source
from processors.media.reading.tracks import UNDETERMINED
from schemas.codes import Code, JobFailure
from schemas.formats import OutputFormat

MAX_PIXELS = 8192 * 8192
_MISSING_SECONDS = 0.5

# As MediaInfo names them.
_VIDEO_CODECS = {"mp4": ("AVC",), "webm": ("VP8", "VP9", "AV1")}
_AUDIO_CODECS = {"mp4": ("AAC",), "webm": ("Opus", "Vorbis")}
_PIXEL_FORMATS = ("yuv420p", "yuvj420p")
_STRICT = {"err_detect": "crccheck+explode"}

Frame = av.VideoFrame | av.AudioFrame


class Playback(NamedTuple):
    size: Size
    seconds: float | None = None
    sound_seconds: float | None = None
    """None if there is no sound."""
    peak: float = 0
    """The highest level of the sound, exact only while it is near silence."""
    languages: frozenset[str] = frozenset()


def view_picture(source: Source, name: OutputFormat) -> Playback:
    try:
        picture = open_picture(source, name)
        if picture.width * picture.height > MAX_PIXELS:
            raise JobFailure(Code.OUTPUT_WRONG_SIZE)
        if name != "avif":  # Pillow would use dav1d too, and less strictly than we do below.
            picture.load()
        turned = exif_orientation(picture) in (5, 6, 7, 8)
        _check_what_pillow_forgives(source, name)
    except (*PILLOW_ERRORS, av.FFmpegError):
        unfinished = name == "jpeg" and source.read_at(source.size - 2, 2) != b"\xff\xd9"
        raise JobFailure(Code.OUTPUT_TRUNCATED if unfinished else Code.OUTPUT_CORRUPT) from None
    size = Size(*picture.size)
    return Playback(size.turned() if turned else size)


def _check_what_pillow_forgives(source: Source, name: OutputFormat) -> None:
    if name == "png":
        open_picture(source, name).verify()
    elif name == "jpeg":  # libjpeg paints over damage, and only warns.
        decoder = av.CodecContext.create("mjpeg", "r")
        decoder.options = dict(_STRICT)
        decoder.decode(av.Packet(source.read_at(0, source.size)))
    elif name == "avif":  # Only in strict mode does dav1d check that a tile ends where it should.
        source.seek(0)
        with av.open(source, "r", "mov", metadata_errors="replace") as container:
            for stream in container.streams.video:
                stream.codec_context.options = {"strict": "strict"} | decoder_options(MAX_PIXELS)
            if not sum(1 for _ in container.decode(container.streams.video)):
                raise JobFailure(Code.OUTPUT_CORRUPT)


def play_video(path: Path, source: Source, name: OutputFormat) -> Playback:
    _check_description(path, name)
    try:
        with open_container(source, MAX_PIXELS) as container:
            played = _decode_all(container)
        check_complete(source, name)
    except av.FFmpegError:
        raise JobFailure(Code.OUTPUT_CORRUPT) from None
    return played


def _check_description(path: Path, name: OutputFormat) -> None:
    with path.open("rb") as file:
        info = MediaInfo.parse(file)
    general = info.general_tracks[0]
    # MediaInfo calls a whole WebM truncated if it states no duration.
    if general.istruncated == "Yes" and name != "webm":
        raise JobFailure(Code.OUTPUT_TRUNCATED)
    if not info.video_tracks:
        raise JobFailure(Code.OUTPUT_NOT_MEDIA if info.audio_tracks else Code.OUTPUT_CORRUPT)
    for tracks, codecs in ((info.video_tracks, _VIDEO_CODECS), (info.audio_tracks, _AUDIO_CODECS)):
        if any(track.format not in codecs[name] for track in tracks):
            raise JobFailure(Code.OUTPUT_WRONG_CODEC)


def _decode_all(container: InputContainer) -> Playback:
    video = container.streams.best("video")
    if not isinstance(video, av.VideoStream):
        raise JobFailure(Code.OUTPUT_CORRUPT)
    size, start, end, sound_end, level = None, 0.0, 0.0, None, 0.0
    for frame in _flawless_frames(container, video):
        if isinstance(frame, av.AudioFrame):
            sound_end = max(sound_end or 0, (frame.time or 0) + frame.samples / frame.sample_rate)
            level = level if level >= SILENT else max(level, peak(frame))
            continue
        if size is None:
            size, start = size_shown(frame, video), frame.time
        length = frame.duration * (video.time_base or 0) or 1 / (video.guessed_rate or 30)
        end = max(end, frame.time + float(length))
    if size is None:
        raise JobFailure(Code.OUTPUT_CORRUPT)
    if end - start < (video.duration or 0) * (video.time_base or 0) - _MISSING_SECONDS:
        raise JobFailure(Code.OUTPUT_TRUNCATED)
    origin = (container.start_time or 0) / av.time_base
    sound_seconds = None if sound_end is None else sound_end - origin
    languages = frozenset(each.language or UNDETERMINED for each in container.streams.audio)
    return Playback(size, round(end - origin, 3), sound_seconds, level, languages)


def _flawless_frames(container: InputContainer, video: av.VideoStream) -> Iterator[Frame]:
    streams = (video, *container.streams.audio)
    for stream in streams:
        make_strict(stream)
    return flawless(container.decode(*streams))


def make_strict(stream: Stream) -> None:
    if stream.codec_context is None:
        raise JobFailure(Code.OUTPUT_CORRUPT)
    stream.codec_context.thread_count = 1  # With threads, errors go unreported.
    stream.codec_context.options = _STRICT | decoder_options(MAX_PIXELS)
    if isinstance(stream, av.VideoStream) and stream.width * stream.height > MAX_PIXELS:
        raise JobFailure(Code.OUTPUT_WRONG_SIZE)


def flawless(frames: Iterable[object]) -> Iterator[Frame]:
    for frame in frames:
        if not isinstance(frame, Frame) or frame.is_corrupt or frame.pts is None:
            raise JobFailure(Code.OUTPUT_CORRUPT)
        yield frame


def size_shown(frame: av.VideoFrame, video: av.VideoStream) -> Size:
    if frame.format.name not in _PIXEL_FORMATS:
        raise JobFailure(Code.OUTPUT_WRONG_CODEC)
    stored = Size(frame.width, frame.height)
    return displayed_size(stored, pixel_aspect_of(video), orientation_of(frame))
