"""The gate, on files such as another's worker might make. Ours pass it in every other test."""

import hashlib
import io
import random
from fractions import Fraction

import pytest

from processors.media.gate import check as gate
from schemas.codes import Code, JobFailure
from tests.media.operations import TINY, plan_for
from tests.support import clips, shared_media
from tests.support.clips import clip, still

THUMBNAILS = plan_for("thumbnails", widths=[160, 1280], max_count=2)
CUT = plan_for("social_cut", duration_seconds=1, quality=TINY, audio="drop")
PICTURES = [".jpg", ".png", ".webp", ".avif"]


def verdict(plan, *files, source=None, **options):
    try:
        gate.check(plan, files, [io.BytesIO(source.read_bytes())] if source else (), **options)
    except JobFailure as failure:
        return failure.code
    return "passed"


def busy(path, **options):
    if path.suffix in PICTURES:
        return still(path, picture=clips.noise((160, 90)))
    return clip(path, 1, paint=lambda at: clips.noise((160, 90), round(at * 25)), **options)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return clip(tmp_path_factory.mktemp("source") / "a.mp4", 2, sound={})


@pytest.mark.parametrize(
    ("name", "format", "seconds"),
    [
        ("a.jpg", "jpeg", None),
        ("a.png", "png", None),
        ("a.webp", "webp", None),
        ("a.avif", "avif", None),
        ("a.mp4", "mp4", 1),
        ("a.webm", "webm", 1),
    ],
)
def test_facts_come_from_the_bytes_and_not_the_name(tmp_path, name, format, seconds):
    path = busy(tmp_path / name).rename(tmp_path / "output.bin")
    content = path.read_bytes()
    sha256 = hashlib.sha256(content).hexdigest()
    assert gate.check(None, [path]) == [(format, 160, 90, len(content), sha256, seconds, None)]


def test_size_is_as_a_viewer_shows_it(tmp_path):
    files = [
        still(tmp_path / "a.jpg", (90, 160), orientation=6),
        clip(tmp_path / "a.mp4", 0.2, (160, 90), rotation=90),
        clip(tmp_path / "b.mp4", 0.2, (180, 160), pixel_aspect=Fraction(1, 2)),
    ]
    assert {(each.width, each.height) for each in gate.check(None, files)} == {(90, 160)}


def test_unusual_but_playable_files_pass(tmp_path):
    files = [
        busy(tmp_path / "live.webm", sound={}, container_options={"live": "1"}),
        busy(
            tmp_path / "parts.mp4",
            sound={},
            container_options={"movflags": "frag_keyframe+empty_moov"},
        ),
        clip(tmp_path / "uneven.mp4", times=[0, 0.1, 0.9, 3]),
        still(tmp_path / "clear.avif", picture=clips.quadrants().convert("RGBA").rotate(9)),
        still(tmp_path / "tiled.avif", (1280, 720), tile_rows=1, tile_cols=1, orientation=6),
        still(tmp_path / "progressive.jpg", progressive=True),
        still(tmp_path / "cmyk.jpg", picture=clips.quadrants().convert("CMYK")),
        still(tmp_path / "full-chroma.jpg", subsampling=0, restart_marker_rows=1),
    ]
    assert [verdict(None, file) for file in files] == ["passed"] * len(files)


def test_nothing_missing_empty_and_html(tmp_path):
    path = tmp_path / "video.mp4"
    assert verdict(CUT) is Code.NO_OUTPUT
    assert verdict(CUT, path) is Code.OUTPUT_MISSING
    for content in (b"", b"<html>Access denied</html>"):
        path.write_bytes(content)
        assert verdict(CUT, path) is Code.OUTPUT_NOT_MEDIA


@pytest.mark.parametrize(
    ("suffix", "container_options"),
    [
        *((suffix, None) for suffix in (*PICTURES, ".mp4", ".webm")),
        (".mp4", {"movflags": "faststart"}),
        (".mp4", {"movflags": "frag_keyframe+empty_moov"}),
    ],
)
def test_cut_short_and_corrupt(tmp_path, suffix, container_options):
    path = busy(tmp_path / f"a{suffix}", container_options=container_options)
    whole = path.read_bytes()
    half = len(whole) // 2
    path.write_bytes(whole[:half])
    assert verdict(None, path) is Code.OUTPUT_TRUNCATED
    # VP8, which WebP uses too, has no checks: only damage to its headers can be seen.
    start = whole.index(b"\x9d\x01\x2a") if suffix in (".webp", ".webm") else half
    path.write_bytes(whole[:start] + random.Random(0).randbytes(500) + whole[start + 500 :])
    assert verdict(None, path) is Code.OUTPUT_CORRUPT


def test_a_fragmented_file_cut_between_fragments_is_too_short(tmp_path, source):
    fragments = {"movflags": "frag_keyframe+empty_moov"}
    path = clip(tmp_path / "a.mp4", 1, options={"g": "12"}, container_options=fragments)
    assert verdict(CUT, path, source=source) == "passed"
    content = path.read_bytes()
    path.write_bytes(content[: content.index(b"moof", content.index(b"mdat")) - 4])
    assert verdict(CUT, path, source=source) is Code.OUTPUT_WRONG_DURATION


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("a.mp4", {}, "passed"),
        ("a.mp4", {"seconds": 1.16}, "passed"),
        ("a.mp4", {"seconds": 1.4}, Code.OUTPUT_WRONG_DURATION),
        ("a.mp4", {"seconds": 0.6}, Code.OUTPUT_WRONG_DURATION),
        ("a.mp4", {"sound": {"seconds": 5}}, Code.OUTPUT_WRONG_DURATION),
        ("a.mp4", {"size": (180, 180)}, Code.OUTPUT_WRONG_SIZE),
        ("a.mp4", {"size": (160, 90)}, Code.OUTPUT_WRONG_SIZE),
        ("a.mp4", {"size": (640, 360)}, Code.OUTPUT_WRONG_SIZE),
        ("a.mp4", {"rotation": 90}, Code.OUTPUT_WRONG_SIZE),
        ("a.mp4", {"codec": "mpeg4"}, Code.OUTPUT_WRONG_CODEC),
        ("a.mp4", {"colour": {"bits": 10}}, Code.OUTPUT_WRONG_CODEC),
        ("a.mp4", {"sound": {"codec": "ac3"}}, Code.OUTPUT_WRONG_CODEC),
        ("a.mp4", {"sound": {}}, Code.OUTPUT_WRONG_FORMAT),
        ("a.webm", {}, Code.OUTPUT_WRONG_FORMAT),
        ("a.avi", {}, Code.OUTPUT_WRONG_FORMAT),
    ],
)
def test_a_cut(tmp_path, source, name, options, expected):
    path = clip(tmp_path / name, **{"seconds": 1} | options)
    assert verdict(CUT, path, source=source) == expected


@pytest.mark.parametrize(
    ("plan", "seconds"),
    [
        (plan_for("social_cut", start_seconds=1.2, duration_seconds=15), 0.8),
        (plan_for("normalize"), 2),
    ],
)
def test_length_and_sound_follow_the_source(tmp_path, source, plan, seconds):
    right = clip(tmp_path / "right.mp4", seconds, sound={})
    short = clip(tmp_path / "short.mp4", seconds / 2, sound={})
    mute = clip(tmp_path / "mute.mp4", seconds)
    assert gate.needs_source(plan)
    assert verdict(plan, right, source=source) == "passed"
    assert verdict(plan, short, source=source) is Code.OUTPUT_WRONG_DURATION
    assert verdict(plan, mute, source=source) is Code.OUTPUT_WRONG_FORMAT
    unreadable = still(tmp_path / "a.jpg")
    assert verdict(plan, short) == verdict(plan, short, source=unreadable) == "passed"


@pytest.mark.parametrize(
    ("name", "size", "expected"),
    [
        ("a.jpg", (160, 90), "passed"),
        ("a.webp", (320, 180), "passed"),
        ("a.jpg", (1280, 720), Code.OUTPUT_WRONG_SIZE),
        ("a.jpg", (240, 135), Code.OUTPUT_WRONG_SIZE),
        ("a.jpg", (160, 120), Code.OUTPUT_WRONG_SIZE),
        ("a.png", (160, 90), Code.OUTPUT_WRONG_FORMAT),
        ("a.gif", (160, 90), Code.OUTPUT_WRONG_FORMAT),
    ],
)
def test_a_thumbnail(tmp_path, source, name, size, expected):
    assert verdict(THUMBNAILS, still(tmp_path / name, size), source=source) == expected


def test_count_and_budget_are_for_the_whole_set(tmp_path):
    path = busy(tmp_path / "a.jpg")
    tight = THUMBNAILS.model_copy(update={"max_bytes": 2 * path.stat().st_size - 1})
    assert verdict(THUMBNAILS, path, path) == verdict(tight, path) == "passed"
    assert verdict(THUMBNAILS, path, path, path) is Code.OUTPUT_TOO_LARGE
    assert verdict(tight, path, path) is Code.OUTPUT_TOO_LARGE


@pytest.mark.parametrize("operation", ["image_to_video", "text_to_video"])
def test_a_generated_video_may_be_a_little_off(tmp_path, operation):
    plan = plan_for(operation, duration_seconds=5)
    near = clip(tmp_path / "near.mp4", 5.4, (160, 96), rate=5)
    short = clip(tmp_path / "short.mp4", 3, (160, 90), rate=5)
    square = clip(tmp_path / "square.mp4", 5, (96, 96), rate=5)
    assert verdict(plan, near, generated=True) == "passed"
    assert verdict(plan, short, generated=True) is Code.OUTPUT_WRONG_DURATION
    assert verdict(plan, square, generated=True) is Code.OUTPUT_WRONG_SIZE
    if operation == "image_to_video":
        assert verdict(plan, near) is Code.OUTPUT_WRONG_DURATION


def test_sound_alone_is_no_video():
    song = shared_media("public", "rails_rails", "video_without_video_stream.mp4")
    assert verdict(None, song) is Code.OUTPUT_NOT_MEDIA
