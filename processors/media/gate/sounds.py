"""Decode a file that holds only sound, to its last sample."""

import re
from typing import cast

import av
from av.container import InputContainer

from processors.media.gate.completeness import check_complete
from processors.media.reading.container import Packet, films
from processors.media.reading.source import Source
from processors.media.reading.truncation import is_cut_short
from schemas.codes import Code, JobFailure
from schemas.formats import InputFormat, SoundFormat

_DEMUXERS = {"mp3": "mp3", "m4a": "mov", "wav": "wav"}
_CODECS = {"mp3": "mp3", "m4a": "aac", "wav": "pcm_"}
"""How the name of a codec that browsers play begins."""
_MISSING_SECONDS = 0.5
_PIPED_WAV_BYTES = 0x7FFF0000
"""A program that writes to a pipe cannot know the length, and states a huge one."""
_TAG = re.compile(rb"ID3[\2-\4]|TAG|APETAGEX")


def sound_format(output: Source) -> SoundFormat | None:
    if re.match(rb"(RIFF|RF64)....WAVE", output.head, re.DOTALL):
        return "wav"
    if re.match(rb"ID3[\2-\4]|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]", output.head):
        return "mp3"
    if output.format is not InputFormat.MP4:
        return None
    try:
        with _open(output, "m4a") as container:
            return "m4a" if container.streams.audio and not films(container) else None
    except av.FFmpegError:
        return "m4a" if output.head[8:12] == b"M4A " else None


def play_sound(output: Source, name: SoundFormat) -> float:
    """Its length in seconds."""
    if _is_cut_short(output, name):
        raise JobFailure(Code.OUTPUT_TRUNCATED)
    try:
        with _open(output, name) as container:
            lengths = [_decode(container, stream, name) for stream in container.streams.audio]
        check_complete(output, name)
    except av.FFmpegError:
        raise JobFailure(Code.OUTPUT_CORRUPT) from None
    if not (lengths and all(lengths)):
        raise JobFailure(Code.OUTPUT_CORRUPT, "The result's sound file holds no sound.")
    return round(max(lengths), 3)


def _is_cut_short(output: Source, name: SoundFormat) -> bool:
    if name == "wav":
        stated = int.from_bytes(output.head[4:8], "little")
        # Some programs count the first eight bytes too.
        return output.size < stated < _PIPED_WAV_BYTES
    return name == "m4a" and is_cut_short(InputFormat.MP4, output.read_at, output.size)


def _open(output: Source, name: SoundFormat) -> InputContainer:
    output.seek(0)
    demuxer = _DEMUXERS[name]
    return av.open(
        output,
        "r",
        format=demuxer,
        container_options={"format_whitelist": demuxer},
        options={"max_pixels": "1"},  # Cover art is never decoded.
        metadata_errors="replace",
    )


def _decode(container: InputContainer, stream: av.AudioStream, name: SoundFormat) -> float:
    if not (stream.codec_context and stream.codec_context.name.startswith(_CODECS[name])):
        raise JobFailure(Code.OUTPUT_WRONG_CODEC)
    stream.codec_context.options = {"err_detect": "explode"}
    if stream is not container.streams.audio[0]:
        container.seek(0)
    least = (stream.duration or 0) * (stream.time_base or 0) - _MISSING_SECONDS
    least_bytes = least * (stream.codec_context.bit_rate or 0) / 8
    seconds, size = 0.0, 0
    for packet in container.demux(stream):
        seconds += sum(frame.samples / frame.sample_rate for frame in _frames(packet, name))
        size += packet.size
    # An MP3 states its length only in the header that also gives it a start. Otherwise, and for
    # a WAV, FFmpeg guesses one. So it does for joined MP3s, which have all the bytes for its guess.
    is_stated = name == "m4a" or (name == "mp3" and stream.start_time and size < least_bytes)
    if is_stated and seconds < least:
        raise JobFailure(Code.OUTPUT_TRUNCATED)
    return seconds


def _frames(packet: Packet, name: SoundFormat) -> list[av.AudioFrame]:
    try:
        return cast(list[av.AudioFrame], packet.decode())
    except av.InvalidDataError:
        # Speech is often made in pieces and joined, tags and all. Players step over those.
        if name == "mp3" and _TAG.match(bytes(packet)):
            return []
        raise
