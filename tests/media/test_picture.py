"""Every operation shows what a player shows: orientation, shape, colour, fields and HDR."""

from fractions import Fraction

import numpy as np
import pytest
from PIL import Image, ImageDraw

from tests.media.operations import ANY_VIDEO, ON_VIDEO
from tests.support import clips
from tests.support.clips import BLUE, GREEN, RED, SAND, UPRIGHT, clip, colour_error, corners

pytestmark = pytest.mark.parametrize("operation", ON_VIDEO)


@pytest.mark.parametrize(
    ("rotation", "mirror", "shown"),
    [
        (0, False, UPRIGHT),
        (90, False, (GREEN, SAND, RED, BLUE)),
        (180, False, (SAND, BLUE, GREEN, RED)),
        (270, False, (BLUE, RED, SAND, GREEN)),
        (0, True, (GREEN, RED, SAND, BLUE)),
        (90, True, (SAND, GREEN, BLUE, RED)),
        (180, True, (BLUE, SAND, RED, GREEN)),
        (270, True, (RED, BLUE, GREEN, SAND)),
    ],
)
def test_rotation_and_mirroring(run, tmp_path, operation, rotation, mirror, shown):
    source = clip(tmp_path / "a.mp4", 0.2, rotation=rotation, mirror=mirror)
    picture = run.picture(operation, source, aspect_ratio="9:16" if rotation % 180 else "16:9")
    assert picture.size == ((180, 320) if rotation % 180 else (320, 180))
    assert colour_error(corners(picture), shown) <= 6


@pytest.mark.parametrize("rotation", [0, 90])
def test_a_circle_in_wide_pixels_stays_round(run, tmp_path, operation, rotation):
    stored = Image.new("RGB", (180, 180))
    ImageDraw.Draw(stored).ellipse((90 - 34, 30, 90 + 33, 149), "white")
    wide = Fraction(16, 9)
    source = clip(
        tmp_path / "a.mp4", 0.2, paint=lambda _: stored, pixel_aspect=wide, rotation=rotation
    )
    picture = run.picture(operation, source, aspect_ratio="1:1")
    left, top, right, bottom = picture.convert("L").point(lambda level: level > 128).getbbox()
    assert (right - left, bottom - top) == pytest.approx((120, 120), abs=3)


@pytest.mark.parametrize(
    ("size", "colour"),
    [
        ((320, 180), {"matrix": clips.BT709}),
        ((1280, 720), {"matrix": clips.BT601}),
        ((320, 180), {"matrix": clips.BT601, "tagged": False}),
        ((1280, 720), {"matrix": clips.BT709, "tagged": False}),
        ((720, 1280), {"matrix": clips.BT709, "tagged": False}),
        ((320, 180), {"matrix": clips.BT709, "full_range": True}),
        ((320, 180), {"matrix": clips.BT601, "full_range": True}),
        ((320, 180), {"matrix": clips.BT2020, "bits": 10}),
    ],
)
def test_colour_matrix_and_range(run, tmp_path, operation, size, colour):
    source = clip(tmp_path / "a.mp4", 0.08, size, colour=colour)
    assert colour_error(corners(run.picture(operation, source)), UPRIGHT) <= 5


BT709_TO_BT2020 = [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]]
BT709_TO_P3 = [[0.8225, 0.1775, 0], [0.0332, 0.9668, 0], [0.0171, 0.0724, 0.9105]]
MIDTONES = ((170, 50, 50), (60, 160, 70), (50, 70, 180), (128, 128, 128))


def light(colours, primaries):
    return (np.asarray(clips.quadrants(colours=colours)) / 255) ** 2.4 @ np.transpose(primaries)


def pq(nits):
    power = (nits / 10_000) ** (2610 / 16384)
    return ((3424 + 2413 * 32 * power) / (4096 + 2392 * 32 * power)) ** (2523 / 32)


def hlg(nits):
    scene = (nits / 1000) ** (1 / 1.2)
    bright = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), bright)


@pytest.mark.parametrize(
    ("signal", "transfer", "primaries"),
    [
        (lambda: pq(203 * light(MIDTONES, BT709_TO_BT2020)), 16, 9),
        (lambda: hlg(203 * light(MIDTONES, BT709_TO_BT2020)), 18, 9),
        (lambda: light(MIDTONES, BT709_TO_P3) ** (1 / 2.4), 1, 12),
    ],
    ids=["pq", "hlg", "display-p3"],
)
def test_hdr_and_wide_colour_keep_their_midtones(
    run, tmp_path, operation, signal, transfer, primaries
):
    coded = signal()
    colour = {"matrix": clips.BT2020, "bits": 10, "transfer": transfer, "primaries": primaries}
    source = clip(tmp_path / "a.mp4", 0.08, paint=lambda _: coded, colour=colour)
    assert colour_error(corners(run.picture(operation, source)), MIDTONES) <= 7


def test_hdr_highlights_stay_apart(run, tmp_path, operation):
    nits = np.array([[100, 203], [400, 1000]]).repeat(90, 0).repeat(160, 1)
    coded = pq(np.dstack([nits] * 3))
    colour = {"matrix": clips.BT2020, "bits": 10, "transfer": 16, "primaries": 9}
    source = clip(tmp_path / "a.mp4", 0.08, paint=lambda _: coded, colour=colour)
    levels = [green for _, green, _ in corners(run.picture(operation, source))]
    assert min(np.diff(levels)) >= 5
    assert levels[1] > 215 and levels[3] > 250


def test_fields_of_a_moving_bar_do_not_comb(run, tmp_path, operation):
    def paint(at):
        levels, left = np.zeros((192, 320, 3), np.uint8), 20 + round(at * 1000)
        levels[0::2, left : left + 40] = levels[1::2, left + 20 : left + 60] = 255
        return Image.fromarray(levels)

    def combed_share(picture):
        rows = np.asarray(picture.convert("L"), int)
        return (np.abs(np.diff(rows, axis=0)) > 100).mean()

    source = clip(tmp_path / "a.ts", 0.24, paint=paint, options={"flags": "+ildct+ilme"})
    assert combed_share(clips.frames_of(source)[2][1]) > 0.1
    assert combed_share(run.picture(operation, source, inputs=ANY_VIDEO)) < 0.005


@pytest.mark.parametrize(
    "suffix",
    [
        ".mp4",
        ".mov",
        ".3gp",
        ".mkv",
        ".webm",
        ".avi",
        ".flv",
        ".ts",
        ".m2ts",
        ".mpg",
        ".wmv",
        ".ogv",
    ],
)
def test_every_container(run, tmp_path, operation, suffix):
    source = clip(tmp_path / f"a{suffix}", 0.6, sound={})
    picture = run.picture(operation, source, inputs=ANY_VIDEO)
    assert colour_error(corners(picture), UPRIGHT) <= 8


def test_no_personal_metadata_is_carried_over(run, tmp_path, operation):
    metadata = {
        "location": "+48.8577+002.2950/",
        "title": "Flat of Jane Doe",
        "handler_name": "Jane's phone",
        "creation_time": "2020-05-06T07:08:09Z",
    }
    options = {"movflags": "use_metadata_tags"}
    source = clip(tmp_path / "a.mp4", 0.2, sound={}, metadata=metadata, container_options=options)
    assert b"48.8577" in source.read_bytes()
    for file in run.render(operation, source):
        content = file.path.read_bytes()
        assert not [mark for mark in (b"48.8577", b"Jane", b"loci", b"Exif") if mark in content]
        if file.format == "mp4":
            created = content.index(b"mvhd") + 8
            assert content[created : created + 8] == bytes(8)
