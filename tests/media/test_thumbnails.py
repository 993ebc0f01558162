import functools
import io
import os
import struct
import subprocess
import sys

import pytest
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageStat

from processors.media.reading.clip import Clip, open_clip
from processors.media.reading.source import Source
from schemas.codes import Code
from tests.media.operations import ANY_VIDEO
from tests.support import REPOSITORY, clips
from tests.support.clips import BLACK, UPRIGHT, WHITE, clip, colour_error, corners, flat

SIZE = (320, 180)


@functools.cache
def scene(size=SIZE):
    picture = clips.quadrants(size).copy()
    for x in range(0, size[0], 12):
        ImageDraw.Draw(picture).line((x, size[1] * 0.4, x, size[1] * 0.6), "white", 3)
    return picture


def is_scene(picture):
    return colour_error(corners(picture), UPRIGHT) <= 8


@pytest.mark.parametrize("blank", [BLACK, WHITE, (0, 0, 255)])
@pytest.mark.parametrize("suffix", [".mp4", ".ts", ".webm"])
def test_a_short_scene_among_blank_frames_is_found(run, tmp_path, blank, suffix):
    def paint(at):
        return scene() if 6.3 <= at < 6.9 else flat(SIZE, blank)

    assert is_scene(run.thumbnail(clip(tmp_path / f"a{suffix}", 8, rate=10, paint=paint)))


@pytest.mark.parametrize("keyframe_every", [10, 10_000])
def test_a_scene_between_the_first_samples_of_a_long_clip_is_found(run, tmp_path, keyframe_every):
    def paint(at):
        return scene() if 73 <= at < 77 else flat(SIZE, BLACK)

    options = {"g": str(keyframe_every), "sc_threshold": "0"}
    assert is_scene(
        run.thumbnail(clip(tmp_path / "a.mp4", 100, rate=10, paint=paint, options=options))
    )


def test_a_steady_frame_beats_a_busier_one_in_mid_fade(run, tmp_path):
    busy = clips.noise((40, 24)).resize(SIZE, Image.Resampling.NEAREST)

    def paint(at):
        fading = ImageEnhance.Brightness(busy).enhance(max(0, 1 - abs(at - 2) / 2))
        return fading if at < 4 else clips.quadrants()

    assert is_scene(run.thumbnail(clip(tmp_path / "a.mp4", 5, rate=10, paint=paint)))


def test_the_sharp_part_of_a_blurred_clip_is_chosen(run, tmp_path):
    blurred = scene().filter(ImageFilter.GaussianBlur(3))
    source = clip(tmp_path / "a.mp4", 4, paint=lambda at: scene() if 2.5 < at < 3 else blurred)
    stripes = run.thumbnail(source).convert("L").crop((0, 78, 150, 86))
    assert ImageStat.Stat(stripes).stddev[0] > 55


def test_a_burst_of_static_does_not_stand_for_the_clip(run, tmp_path):
    static = clips.noise(SIZE).convert("1").convert("RGB")
    source = clip(
        tmp_path / "a.mp4", 4, paint=lambda at: static if 1 < at < 1.4 else clips.quadrants()
    )
    assert is_scene(run.thumbnail(source))


@functools.cache
def views():
    """By letter: a scene, and black, blurred, dark and noisy pictures."""
    return {
        "s": scene(),
        "k": flat(SIZE, BLACK),
        "b": scene().filter(ImageFilter.GaussianBlur(6)),
        "d": ImageEnhance.Brightness(scene()).enhance(0.3),
        "n": clips.noise(SIZE).convert("1").convert("RGB"),
    }


@pytest.mark.parametrize(
    "keyframes", ["ssssssss", "kkkkksss", "bbbbbsbb", "dsdsdsds", "ssnsssss", "kkkskkkk"]
)
def test_a_scene_is_chosen_from_the_keyframes_of_a_long_clip(run, tmp_path, keyframes):
    times = [n / 25 + 10 * key for key in range(8) for n in range(5)]
    source = clip(
        tmp_path / "a.mp4",
        paint=lambda at: views()[keyframes[int(at / 10)]],
        times=[*times, 79.9],
        options={"g": "5", "sc_threshold": "0", "bf": "0"},
    )
    picture = run.thumbnail(source)
    assert is_scene(picture)
    assert ImageStat.Stat(picture.convert("L").crop((0, 78, 150, 86))).stddev[0] > 55


def test_a_plain_clip_costs_one_whole_keyframe_with_its_gate(run, tmp_path, monkeypatch):
    size = (640, 360)
    grainy = Image.blend(scene(size), clips.noise(size), 0.3)
    options = {"g": "5", "crf": "8"}
    piece = clip(tmp_path / "piece.mp4", 0.2, paint=lambda _: grainy, options=options)
    source = clips.looped(piece, tmp_path / "a.mp4", 50)
    decode, keyframes = Clip._decode, []

    def counting(self, demuxer, packet):
        keyframes.extend([packet.pts] if packet and packet.is_keyframe else [])
        return decode(self, demuxer, packet)

    monkeypatch.setattr(Clip, "_decode", counting)
    assert run.thumbnail(source).size == size
    assert len(keyframes) <= 2  # The frames after the chosen one may reach the next.


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_a_large_first_frame_gives_its_shape_without_its_picture(run, tmp_path, suffix):
    size = (644, 362)  # Not whole macroblocks.
    grainy = Image.blend(scene(size), clips.noise(size), 0.3)
    shape = {"rotation": 90, "options": {"crf": "4"}}
    source = clip(tmp_path / f"a{suffix}", 0.08, paint=lambda _: grainy, **shape)
    assert source.stat().st_size > 150_000
    picture = run.thumbnail(source)
    assert picture.size == (362, 644)
    upright = grainy.transpose(Image.Transpose.ROTATE_90)
    assert colour_error(corners(picture.reduce(8)), corners(upright.reduce(8))) <= 6


@pytest.mark.parametrize(("coded", "stated"), [((320, 192), (320, 180)), ((8, 4), (8, 4))])
def test_an_mp4_has_the_size_that_its_header_crops_it_to(run, tmp_path, coded, stated):
    source = clip(tmp_path / "a.mp4", 0.08, coded)
    content = bytearray(source.read_bytes())
    struct.pack_into(">2H", content, content.rindex(b"avc1") + 28, *stated)
    struct.pack_into(">2I", content, content.rindex(b"tkhd") + 80, *(n << 16 for n in stated))
    source.write_bytes(content)
    assert run.thumbnail(source).size == stated


def test_a_slide_with_little_text_beats_an_empty_one(run, tmp_path):
    slide = flat(SIZE, WHITE).copy()
    ImageDraw.Draw(slide).text((20, 20), "Week 3", "black")
    source = clip(tmp_path / "a.mp4", 4, paint=lambda at: slide if at > 3 else flat(SIZE, WHITE))
    assert run.thumbnail(source).convert("L").getextrema()[0] < 100


def test_a_clip_that_is_all_black_still_gets_a_picture(run, tmp_path):
    source = clip(tmp_path / "a.mp4", 1, paint=lambda _: flat(SIZE, BLACK))
    assert run.thumbnail(source).convert("L").getextrema()[1] < 5


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts", ".flv", ".mpg", ".avi"])
def test_a_named_time_gives_the_frame_on_screen_then(run, tmp_path, suffix):
    def paint(at):
        picture = flat((128, 96), (round(at * 25) % 25 * 10, int(at) * 40, 128)).copy()
        # MPEG-PS has one timestamp in 2 kB, so frames must be of a lifelike size.
        picture.paste(clips.noise((128, 48), round(at * 25)), (0, 48))
        return picture

    source = clip(tmp_path / f"a{suffix}", 6, paint=paint, options={"g": "40", "bf": "2"})
    for at in (0, 0.5, 1.6, 1.59, 3.33, 5.99, 6):
        expected = paint(min(149, int(at * 25 + 1e-6)) / 25).getpixel((0, 0))
        assert colour_error(corners(run.thumbnail(source, at_seconds=at))[0], expected) <= 5, at
    assert run.failure("thumbnails", source, at_seconds=6.2) is Code.TIME_OUT_OF_RANGE


def test_a_named_time_in_a_long_pause_gives_the_frame_before_it(run, tmp_path):
    def paint(at):
        return scene() if at == 0.1 else flat(SIZE, BLACK)

    source = clip(tmp_path / "a.mp4", paint=paint, times=[0, 0.1, 30, 30.1])
    assert is_scene(run.thumbnail(source, at_seconds=29.9))


@pytest.fixture(scope="module")
def grainy(tmp_path_factory):
    picture = Image.blend(scene((800, 450)), clips.noise((800, 450)), 0.25)
    return clip(tmp_path_factory.mktemp("grainy") / "a.mp4", 0.08, paint=lambda _: picture)


def renditions(files):
    return [(file.format, file.width) for file in files]


def test_each_format_has_each_width_and_none_is_enlarged(run, tmp_path):
    files = run.render("thumbnails", clip(tmp_path / "a.mp4", 0.08, (800, 450)))
    formats = ("avif", "webp", "jpeg")
    assert renditions(files) == [(name, width) for name in formats for width in (320, 640, 800)]
    for file in files:
        with Image.open(file.path) as picture:
            assert (picture.format.lower(), picture.height) == (file.format, file.width * 9 // 16)
            assert colour_error(corners(picture), UPRIGHT) <= 6


@pytest.mark.parametrize("size", [(160, 90), (1280, 720), (640, 2), (2, 640)])
def test_an_avif_of_any_shape_has_the_right_colours(run, tmp_path, size):
    colour = {"matrix": clips.BT709}
    source = clip(tmp_path / "a.mp4", 0.04, paint=lambda _: flat(size, clips.GREEN), colour=colour)
    for file in run.render("thumbnails", source, formats=["avif"], widths=[33]):
        with Image.open(file.path) as picture:
            assert colour_error(picture.getpixel((0, 0)), clips.GREEN) <= 4


def test_a_byte_budget_lowers_the_quality_of_an_avif(run, grainy):
    def size_within(max_bytes):
        [file] = run.render(
            "thumbnails", grainy, formats=["avif"], widths=[320], max_bytes=max_bytes
        )
        return file.path.stat().st_size

    usual = size_within(10**7)
    assert size_within(usual // 2) <= usual // 2


def test_a_count_limit_drops_whole_formats_and_keeps_jpeg(run, grainy):
    kept = run.render("thumbnails", grainy, widths=[100, 200], max_count=5)
    assert renditions(kept) == [("avif", 100), ("avif", 200), ("jpeg", 100), ("jpeg", 200)]
    assert renditions(run.render("thumbnails", grainy, max_count=1)) == [("jpeg", 320)]


def test_a_byte_budget_costs_quality_then_widths_then_formats(run, grainy):
    def within(max_bytes):
        files = run.render("thumbnails", grainy, formats=["webp", "jpeg"], max_bytes=max_bytes)
        return renditions(files), sum(file.path.stat().st_size for file in files)

    everything, size = within(10**7)
    kept, smaller = within(size - 1)
    assert kept == everything and smaller < size
    assert within(25_000)[0] == [("webp", 320), ("jpeg", 320)]
    assert len(within(3000)[0]) == 1
    assert run.failure("thumbnails", grainy, widths=[320], max_bytes=100) is Code.OUTPUT_TOO_LARGE


RENDER_ON_ONE_CORE = """
import os, pathlib, sys
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
from processors.media.render import render
from schemas.operations import OPERATIONS

plan = OPERATIONS["thumbnails"]().plan({})
render(plan, [open(sys.argv[1], "rb")], pathlib.Path(sys.argv[2]), print)
assert "numpy" not in sys.modules
"""


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs Linux to pick a core")
def test_another_process_with_fewer_cores_makes_the_same_bytes(run, tmp_path, grainy):
    command = [sys.executable, "-c", RENDER_ON_ONE_CORE, grainy, tmp_path]
    subprocess.run(command, cwd=REPOSITORY, check=True, capture_output=True)
    for file in run.render("thumbnails", grainy):
        assert file.path.read_bytes() == (tmp_path / file.path.name).read_bytes()


class CountingFile(io.BytesIO):
    bytes_read = 0

    def read(self, count):
        data = super().read(count)
        self.bytes_read += len(data)
        return data


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_little_of_a_long_clip_is_read(run, tmp_path, suffix):
    piece = clip(tmp_path / "piece.mp4", 1, paint=lambda at: clips.noise(SIZE, round(at * 5)))
    source = CountingFile(clips.looped(piece, tmp_path / f"a{suffix}", 200).read_bytes())
    run.thumbnail(source)
    assert 0 < source.bytes_read < len(source.getvalue()) / 10


def test_a_single_good_frame_in_a_short_clip_is_found(run, tmp_path):
    source = clip(
        tmp_path / "a.mp4", 4, paint=lambda at: scene() if at == 2.04 else flat(SIZE, BLACK)
    )
    assert is_scene(run.thumbnail(source))


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.mp4", "libx264", {"x264-params": "open-gop=1"}),
        ("a.ts", "libx264", {"x264-params": "open-gop=1"}),
        ("a.mkv", "libx265", {}),
        ("a.avi", "mpeg4", {"bf": "2"}),
        ("a.mpg", "mpeg2video", {"bf": "2"}),
        ("a.webm", "libvpx", {}),
    ],
)
def test_each_keyframe_decodes_without_those_between(tmp_path, name, codec, options):
    def paint(at):
        return flat((64, 64), (round(at * 10) + 20,) * 3)

    path = clip(
        tmp_path / name, 20, rate=10, paint=paint, codec=codec, options=options | {"g": "10"}
    )
    with path.open("rb") as file, open_clip(Source(file), ANY_VIDEO) as opened:
        frames = list(opened.keyframes_near([1, 4, 7, 10, 13, 16]))
    assert len(frames) == 6
    for frame in frames:
        level = clips.colour_at(frame.to_image(), 0.5, 0.5)[1]
        assert level == pytest.approx(frame.time * 10 + 20, abs=6)
