"""The gate, on captions, JSON, text and sound as tools write them."""

import io
import json
import math
import random
import struct
import wave
from typing import get_args

import av
import pytest

from processors.media.gate import check as gate
from processors.media.gate import texts
from schemas.codes import Code, JobFailure
from schemas.formats import FileFormat
from tests.support.clips import clip, still

ANY = get_args(FileFormat)
VTT = "WEBVTT\n\n00:01.000 --> 00:02.500\nGrüß Gott\n\n00:03.000 --> 00:04.000\nBye\n"
SRT = "1\n00:00:01,000 --> 00:00:02,500\nGrüß Gott\n\n2\n00:00:03,000 --> 00:00:04,000\nBye\n"
TEXTS = {"vtt": VTT, "srt": SRT, "json": '{\n"words": ["Grüß", 1.5]\n}\n', "text": "Grüß\nGott\n"}
RATE = 16_000
SAMPLES = struct.pack(f"<{2 * RATE}h", *(int(9000 * math.sin(n / 5)) for n in range(2 * RATE)))


@pytest.fixture
def check(tmp_path):
    def measured(content, named=None, accepted=ANY):
        path = tmp_path / "0"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return gate.check(None, [path], accepted=accepted, named=[named])[0]

    return measured


@pytest.fixture
def refusal(check):
    def refused(*arguments, **more):
        with pytest.raises(JobFailure) as raised:
            check(*arguments, **more)
        return raised.value.code, raised.value.notice.message

    return refused


def sound(container, codec, samples=SAMPLES, encoding=None, **options):
    file = io.BytesIO()
    with av.open(file, "w", container, container_options=options) as output:
        stream = output.add_stream(codec, RATE, encoding, layout="mono")
        frame = av.AudioFrame("s16", "mono", 2 * RATE)
        frame.planes[0].update(samples)
        frame.sample_rate, frame.pts = RATE, 0
        output.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()


SOUNDS = {
    "mp3": sound("mp3", "libmp3lame"),
    "m4a": sound("ipod", "aac"),
    "wav": sound("wav", "pcm_s16le"),
}


@pytest.mark.parametrize("name", TEXTS)
@pytest.mark.parametrize("is_named", [True, False])
def test_text_passes_however_it_was_saved(check, name, is_named):
    text = TEXTS[name]
    for saved in (text, text.strip(), "\ufeff" + text.replace("\n", "\r\n"), text + "\n\n"):
        measured = check(saved, name if is_named else None)
        assert measured[:4] == (name, None, None, len(saved.encode()))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("vtt", "WEBVTT"),
        ("vtt", VTT.replace("\n", "\r")),
        ("vtt", "WEBVTT - x\nKind: captions\n\nNOTE hi\n\nSTYLE\n::cue { color: red }\n" + VTT[6:]),
        (
            "vtt",
            "WEBVTT\n\nid\n0:00:01.000 --> 100:00:02.000 align:middle position:0%\n \n<c>a</c>",
        ),
        ("vtt", "WEBVTT\n\n00:01.000 --> 00:01.000\n\n00:01.000 --> 00:02.000\n12:30"),
        ("srt", ""),
        ("srt", "\n" + SRT.replace("Bye", "a --> b\n\nmore")),
        ("srt", SRT.replace("\n", " \n").replace(",", ".")),
        ("srt", "1\n00:00:00,000 --> 00:00:01,000\n"),
        ("json", "3"),
        ("json", "[" * 100 + json.dumps('[\\"' * 200) + "]" * 100),
        ("text", ""),
        ("text", "[00:01] <script>alert(1)</script>"),
        ("text", "ID3 tags, GIF89a and BM are words too"),
        ("text", "GIF89a is a word"),
    ],
)
def test_unusual_text_passes(check, name, text):
    assert check(text, name).format == name


@pytest.mark.parametrize(
    ("name", "content", "code", "told"),
    [
        ("vtt", SRT, Code.OUTPUT_WRONG_FORMAT, "does not begin with WEBVTT"),
        ("vtt", "", Code.OUTPUT_WRONG_FORMAT, "does not begin with WEBVTT"),
        ("vtt", VTT.replace("03.000", "03,000"), Code.OUTPUT_CORRUPT, "on line 6"),
        ("vtt", VTT.replace("00:03.", "00:63."), Code.OUTPUT_CORRUPT, "on line 6"),
        ("vtt", VTT.replace("04.000", "02.000"), Code.OUTPUT_CORRUPT, "starts: number 2"),
        ("vtt", VTT[:-20], Code.OUTPUT_TRUNCATED, "middle of a cue"),
        ("srt", SRT[:-24], Code.OUTPUT_TRUNCATED, "middle of a cue"),
        ("srt", SRT.replace("04,000", "xx"), Code.OUTPUT_CORRUPT, "on line 6"),
        ("srt", "Traceback (most recent call last):", Code.OUTPUT_WRONG_FORMAT, "no cue"),
        ("srt", SRT.encode("latin-1"), Code.OUTPUT_WRONG_FORMAT, "UTF-8"),
        ("text", "Gott".encode("utf-16"), Code.OUTPUT_WRONG_FORMAT, "UTF-8"),
        ("json", '{"a": [1, ', Code.OUTPUT_TRUNCATED, "stops before"),
        ("json", "", Code.OUTPUT_TRUNCATED, "stops before"),
        ("json", '{}\n{"a": 1}', Code.OUTPUT_CORRUPT, "line 2"),
        ("json", '{"a": 01, "b": "\\x"}', Code.OUTPUT_CORRUPT, "line 1"),
        ("json", json.dumps([math.nan]), Code.OUTPUT_CORRUPT, "NaN"),
        ("json", "[" * 101 + "]" * 101, Code.OUTPUT_TOO_LARGE, "100 levels"),
    ],
)
def test_faulty_text_is_refused_with_its_cause(refusal, name, content, code, told):
    found, message = refusal(content, name)
    assert (found, told in message) == (code, True), message


def test_text_has_a_limit(refusal):
    code, message = refusal(VTT + " " * texts.MAX_CAPTION_BYTES, "vtt")
    assert (code, "8 MiB" in message) == (Code.OUTPUT_TOO_LARGE, True)


def test_only_the_formats_that_a_workflow_names_pass(check, refusal, tmp_path):
    picture = still(tmp_path / "a.png").read_bytes()
    video = clip(tmp_path / "a.mp4", 0.2, sound={}).read_bytes()
    assert check(picture, accepted=["png", "text"]).format == "png"
    assert check(video, "m4a").format == "mp4"
    for content, named in ((picture, "vtt"), (video, "m4a"), (SOUNDS["wav"], "wav"), (SRT, "srt")):
        assert refusal(content, named, ["vtt", "json", "m4a"])[0] is Code.OUTPUT_WRONG_FORMAT
    assert "vtt, json" in refusal(SRT, "srt", ["vtt", "json"])[1]
    assert "outputs" in refusal(VTT, "vtt", ())[1]


@pytest.mark.parametrize("name", SOUNDS)
def test_sound_is_known_by_its_bytes_and_decoded(check, refusal, name):
    content = SOUNDS[name]
    measured = check(content)
    assert measured[:3] == (name, None, None)
    assert measured.duration_seconds == pytest.approx(2, abs=0.1)
    assert refusal(content[: len(content) // 2])[0] is Code.OUTPUT_TRUNCATED


@pytest.mark.parametrize("name", ["mp3", "m4a"])
def test_damaged_sound_is_refused(refusal, name):
    content = SOUNDS[name]
    damaged = content[:2000] + random.Random(1).randbytes(1000) + content[3000:]
    assert refusal(damaged)[0] is Code.OUTPUT_CORRUPT


def test_sound_that_the_demuxer_steps_over_is_missed(refusal):
    def overwritten(content, start, filler):
        return content[:start] + filler + content[start + len(filler) :]

    parts = sound("mp4", "aac", movflags="empty_moov", frag_duration="500000")
    mp3 = sound("mp3", "libmp3lame", encoding={"b": "160k"}, write_xing="0", id3v2_version="0")
    frame_bytes = 720
    for content in (
        overwritten(parts, parts.rindex(b"moof") - 4, bytes(8)),
        overwritten(mp3, 10, b"junk" * 1000),
        overwritten(mp3, 10 * frame_bytes, bytes(10 * frame_bytes)),
    ):
        code, message = refusal(content)
        assert (code, "lost some frames" in message) == (Code.OUTPUT_CORRUPT, True)


def test_joined_pieces_may_differ_in_bit_rate(check, refusal):
    def piece(samples):
        return sound("mp3", "libmp3lame", samples, {"flags": "qscale", "global_quality": "236"})

    quiet, loud = piece(bytes(len(SAMPLES))), piece(random.Random(0).randbytes(len(SAMPLES)))
    assert check(quiet + loud).duration_seconds == pytest.approx(4, abs=0.3)
    assert refusal(loud[: len(loud) // 2])[0] is Code.OUTPUT_TRUNCATED


def test_unusual_sound_passes(check):
    bare = sound("mp3", "libmp3lame", write_xing="0", id3v2_version="0")
    wav = SOUNDS["wav"]
    at = wav.index(b"data") + 4
    piped = wav[:4] + b"\x24\xf0\xff\x7f" + wav[8:at] + b"\0\xf0\xff\x7f" + wav[at + 4 :]
    for content, seconds in (
        (bare, 2),
        (bare + b"TAG".ljust(128, b"\0"), 2),
        (SOUNDS["mp3"] * 2, 4),
        (sound("mp3", "libmp3lame", metadata_header_padding="9000"), 2),
        (sound("mp4", "aac", movflags="frag_keyframe+empty_moov"), 2),
        (sound("wav", "pcm_f32le"), 2),
        (piped, 2),
    ):
        assert check(content).duration_seconds == pytest.approx(seconds, abs=0.2)


def test_sound_that_would_not_play_is_refused(refusal):
    silent = io.BytesIO()
    with wave.open(silent, "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
    assert refusal(silent.getvalue())[0] is Code.OUTPUT_CORRUPT
    assert refusal(sound("ipod", "alac"))[0] is Code.OUTPUT_WRONG_CODEC
