"""The clips kept beside the checkout: real files from other projects, and made ones."""

import csv

import av
import numpy as np
import pytest
from PIL import Image

from schemas.codes import Code
from tests.media.operations import ANY_VIDEO, ON_VIDEO
from tests.support import shared_media
from tests.support.clips import colour_at, colour_error, frames_of

with shared_media("public", "manifest.tsv").open() as manifest:
    DISPLAYED_AS = {
        row["file"]: row["displayed_as"] for row in csv.DictReader(manifest, delimiter="\t")
    }

SMALL = {"name": "small", "short_side": 90, "video_kbps": 1000}
BARS = [(255, 0, 0), (0, 255, 0), (255, 255, 0), (0, 0, 255), (255, 0, 255), (0, 255, 255)]


def likeness(one, other):
    """The correlation of two pictures' brightness, whatever their sizes and tone curves."""
    greys = (
        np.asarray(each.convert("L").resize((24, 24), Image.BOX)).ravel() for each in (one, other)
    )
    return np.corrcoef(*greys)[0, 1]


@pytest.mark.parametrize("name", DISPLAYED_AS)
def test_a_public_clip(run, name):
    source = shared_media("public", name)
    if DISPLAYED_AS[name] == "no video":
        assert {run.failure(operation, source) for operation in ON_VIDEO} == {Code.NO_VIDEO}
        return
    width, height = map(int, DISPLAYED_AS[name].split("x"))
    thumbnail = run.thumbnail(source, widths=[4096])
    assert thumbnail.size == (width, height)
    with av.open(source) as container:
        frames = [
            frame.to_image(width=96, height=96, threads=1).rotate(frame.rotation)
            for frame in container.decode(video=0)
        ]
    assert max(likeness(thumbnail, frame) for frame in frames if frame.getbbox()) > 0.9
    copy = run.video("normalize", source, quality=SMALL)
    assert copy.width / copy.height == pytest.approx(width / height, rel=0.02)
    assert likeness(frames_of(copy.path)[-1][1], frames[-1]) > 0.85


def bars(picture):
    return [colour_at(picture, (n + 0.5) / 6, 0.97) for n in range(6)]


def is_test_pattern(picture):
    """Moving shapes may cover one or two of the bars."""
    return sum(colour_error(*pair) < 25 for pair in zip(bars(picture), BARS, strict=True)) >= 4


@pytest.mark.parametrize("operation", ON_VIDEO)
@pytest.mark.parametrize(
    "name",
    [
        "plain.mp4",
        "plain.webm",
        "one-frame.mp4",
        "non-square-pixels.mp4",
        "no-duration.webm",
        "odd-size.webm",
        "latin1-title.avi",
        "reserved-colour-tags.mp4",
        "with-cover-art.mp4",
    ],
)
def test_a_made_clip_shows_the_test_pattern(run, operation, name):
    picture = run.picture(operation, shared_media("made", name), inputs=ANY_VIDEO)
    assert picture.size == pytest.approx((160, 90), abs=2)
    assert is_test_pattern(picture)


def test_opens_on_black(run):
    assert is_test_pattern(run.thumbnail(shared_media("made", "opens-on-black.mp4")))


def test_rotated(run):
    picture = run.thumbnail(shared_media("made", "rotated.mp4"))
    assert picture.size == (90, 160)
    assert is_test_pattern(picture.transpose(Image.Transpose.ROTATE_270))


def test_hdr_bars_are_saturated(run):
    picture = run.thumbnail(shared_media("made", "hdr-pq.mp4"))
    for across in (0.29, 0.39, 0.5, 0.61, 0.71, 0.82):
        colour = colour_at(picture, across, 0.3)
        assert max(colour) > 120 and min(colour) < 0.3 * max(colour)


def test_no_duration_is_two_seconds(run):
    assert run.video("normalize", shared_media("made", "no-duration.webm")).duration_seconds == 2


def test_interlaced_has_no_combing_and_counts_from_its_start(run):
    def combing(picture):
        rows = np.asarray(picture.convert("L"), float)
        return (np.abs(rows[:-2] + rows[2:] - 2 * rows[1:-1]) > 80).mean()

    source = shared_media("made", "interlaced.ts")
    stored = [picture for _, picture in frames_of(source)]
    picture = run.thumbnail(source, at_seconds=0.8)
    assert np.argmax([likeness(picture, each) for each in stored]) == 20
    assert combing(picture) < combing(stored[20]) / 2
    assert run.failure("thumbnails", source, at_seconds=1.5) is Code.TIME_OUT_OF_RANGE
