"""`image_to_video`."""

from itertools import pairwise

import numpy as np
import pytest
from PIL import Image, ImageCms

from schemas.codes import Code
from tests.media.operations import TINY
from tests.support.clips import (
    BLUE,
    GREEN,
    RED,
    SAND,
    UPRIGHT,
    WHITE,
    colour_at,
    colour_error,
    corners,
    flat,
    frames_of,
    quadrants,
    still,
)

SIZE = (320, 180)


@pytest.fixture
def show(run):
    def pictures(*sources, **changes):
        options = {"quality": TINY, "duration_seconds": 0.1} | changes
        return [
            picture
            for _, picture in frames_of(run.video("image_to_video", *sources, **options).path)
        ]

    return pictures


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", [".jpg", ".png"])
def test_exif_orientation(show, tmp_path, orientation, suffix):
    source = still(tmp_path / f"a{suffix}", (1280, 720), orientation=orientation)
    assert colour_error(corners(show(source)[0], inset=0.05), UPRIGHT) <= 5


def test_a_damaged_exif_block_is_ignored(show, tmp_path):
    source = still(tmp_path / "a.jpg", exif=b"Exif\0\0not a directory")
    assert colour_error(corners(show(source)[0]), UPRIGHT) <= 5


def with_red_and_blue_swapped():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return profile.replace(b"rXYZ", b"----").replace(b"bXYZ", b"rXYZ").replace(b"----", b"bXYZ")


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
def test_a_colour_profile_is_applied_unless_it_is_damaged(show, tmp_path, suffix):
    swapped = still(tmp_path / f"a{suffix}", icc_profile=with_red_and_blue_swapped())
    assert colour_error(corners(show(swapped)[0]), [colour[::-1] for colour in UPRIGHT]) <= 5
    damaged = still(tmp_path / f"b{suffix}", icc_profile=b"no profile")
    assert colour_error(corners(show(damaged)[0]), UPRIGHT) <= 5


@pytest.mark.parametrize(
    ("name", "picture", "options", "shown"),
    [
        ("cmyk.jpg", flat(SIZE, RED).convert("CMYK"), {}, RED),
        ("progressive.jpg", flat(SIZE, RED), {"progressive": True}, RED),
        ("grey.jpg", Image.new("L", SIZE, 90), {}, (90, 90, 90)),
        ("grey16.png", Image.new("I;16", SIZE, 90 * 257), {}, (90, 90, 90)),
        ("one-bit.png", Image.new("1", SIZE, 1), {}, WHITE),
        ("palette.png", flat(SIZE, GREEN).quantize(), {}, GREEN),
        ("clear-palette.png", flat(SIZE, GREEN).quantize(), {"transparency": 0}, WHITE),
        ("clear-colour.png", flat(SIZE, GREEN), {"transparency": GREEN}, WHITE),
        ("clear.png", Image.new("RGBA", (1280, 720), (*RED, 0)), {}, WHITE),
        ("half-clear.png", Image.new("LA", SIZE, (0, 128)), {}, (127, 127, 127)),
        ("one-pixel.png", Image.new("RGB", (1, 1), BLUE), {}, BLUE),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_kind_of_pixel(show, tmp_path, name, picture, options, shown):
    source = still(tmp_path / name, picture=picture, **options)
    assert colour_error(colour_at(show(source)[0], 0.5, 0.5), shown) <= 4


@pytest.mark.parametrize(
    ("aspect_ratio", "size"), [("16:9", (320, 180)), ("1:1", (180, 180)), ("9:16", (180, 320))]
)
def test_mixed_sizes_are_shown_in_order_and_fade(show, tmp_path, aspect_ratio, size):
    sizes = {RED: (2000, 1500), GREEN: (301, 533), BLUE: (40, 40), SAND: (3000, 500)}
    sources = [still(tmp_path / f"{n}.jpg", picture=flat(sizes[c], c)) for n, c in enumerate(sizes)]
    pictures = show(*sources, aspect_ratio=aspect_ratio, duration_seconds=4)
    assert (len(pictures), pictures[0].size) == (120, size)
    centres = [colour_at(picture, 0.5, 0.5) for picture in pictures]
    assert colour_error([centres[n] for n in (0, 45, 75, 119)], list(sizes)) <= 5
    assert colour_error(centres[30], np.mean([RED, GREEN], axis=0)) <= 12
    assert max(colour_error(*pair) for pair in pairwise(centres)) < 25


def test_a_portrait_in_a_wide_frame_is_shown_whole(show, tmp_path):
    picture = quadrants((300, 600)).copy()
    picture.paste(WHITE, (0, 0, 300, 40))
    first = show(still(tmp_path / "a.png", picture=picture))[0]
    assert colour_error(colour_at(first, 0.5, 0.03), WHITE) <= 8
    assert colour_error(corners(first.crop((115, 0, 205, 180))), UPRIGHT) <= 5
    assert max(colour_at(first, 0.1, 0.25)) < 130


def test_motion_is_gentle_and_smooth(show, tmp_path):
    picture = Image.new("RGB", (640, 360))
    picture.paste(WHITE, (100, 60, 540, 300))
    pictures = show(still(tmp_path / "a.png", picture=picture), duration_seconds=2)
    widths = [np.asarray(each.convert("L"))[80:100].mean(axis=0).sum() / 255 for each in pictures]
    assert 1.02 < widths[-1] / widths[0] < 1.09
    assert max(abs(later - now) for now, later in pairwise(widths)) < 0.7


def test_each_of_many_stills_gets_a_frame(show, tmp_path):
    levels = range(20, 220, 5)
    sources = [still(tmp_path / f"{n}.png", picture=flat((16, 9), (n, n, n))) for n in levels]
    seen = [colour_at(picture, 0.5, 0.5)[1] for picture in show(*sources, duration_seconds=1)]
    assert all(min(abs(level - each) for each in seen) <= 2 for level in levels)


def test_the_number_of_stills_is_limited(run, tmp_path):
    assert run.failure("image_to_video", *[still(tmp_path / "a.jpg")] * 41) is Code.INVALID_SOURCE


def test_a_photos_position_is_not_carried_over(run, tmp_path):
    exif = Image.Exif()
    exif[0x013B] = "Jane Doe"
    exif.get_ifd(0x8825)[0x0012] = "WGS-84 Paris"
    source = still(tmp_path / "a.jpg", exif=exif)
    assert b"Paris" in source.read_bytes()
    content = run.video("image_to_video", source, duration_seconds=0.1).path.read_bytes()
    assert b"Paris" not in content and b"Jane" not in content
