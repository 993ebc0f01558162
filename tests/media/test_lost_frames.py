"""Damage to a container makes FFmpeg skip frames in silence. That must not pass for a pause."""

import io

import av
import pytest

from schemas.codes import Code
from tests.media.recordings import notices
from tests.media.test_gate import verdict
from tests.support import clips, shared_media

SECOND_CLUSTERS = {"cluster_time_limit": "900"}
LIVE = SECOND_CLUSTERS | {"live": "1"}
FRAGMENTS = {"movflags": "frag_keyframe+empty_moov"}


def made(path, container_options=SECOND_CLUSTERS, seconds=4):
    return clips.clip(
        path,
        seconds,
        paint=lambda at: clips.noise((32, 32), round(at * 25)),
        sound={},
        options={"g": "25", "keyint_min": "25"},
        container_options=container_options,
    )


def pictures(path):
    with av.open(path) as container:
        return [packet.pos for packet in container.demux(video=0) if packet.size]


def overwrite(path, at, filler):
    content = path.read_bytes()
    path.write_bytes(content[:at] + filler + content[at + len(filler) :])


def break_block(path, number, *, offset=-3, filler=bytes(3)):
    """By default its header, of three bytes. Returns how many pictures FFmpeg no longer finds."""
    before = pictures(path)
    overwrite(path, before[number] + offset, filler)
    return len(before) - len(pictures(path))


@pytest.mark.parametrize("options", [SECOND_CLUSTERS, LIVE], ids=["finished", "live"])
@pytest.mark.parametrize("number", [0, 30, 90], ids=["start", "middle", "end"])
@pytest.mark.parametrize("damage", [{}, {"offset": 0, "filler": b"\xf7"}], ids=["header", "track"])
def test_the_gate_refuses_a_webm_that_lost_frames(tmp_path, options, number, damage):
    path = made(tmp_path / "a.webm", options)
    assert verdict(None, path) == "passed"
    assert break_block(path, number, **damage)
    assert verdict(None, path) is Code.OUTPUT_CORRUPT


def test_the_gate_refuses_a_live_webm_that_stops_in_mid_frame(tmp_path):
    path = made(tmp_path / "a.webm", LIVE)
    path.write_bytes(path.read_bytes()[: pictures(path)[60] + 20])
    assert verdict(None, path) is Code.OUTPUT_TRUNCATED


@pytest.mark.parametrize(
    ("options", "box", "offset", "filler"),
    [
        (FRAGMENTS, b"moof", -4, bytes(8)),
        (FRAGMENTS, b"moof", 0, b"junk"),
        (FRAGMENTS, b"trun", 0, b"junk"),
        (None, b"stsc", 0, b"junk"),
    ],
)
def test_the_gate_refuses_an_mp4_that_lost_frames(tmp_path, options, box, offset, filler):
    path = made(tmp_path / "a.mp4", options)
    assert verdict(None, path) == "passed"
    overwrite(path, path.read_bytes().rindex(box) + offset, filler)
    assert verdict(None, path) is Code.OUTPUT_CORRUPT


def test_pauses_and_late_starts_are_no_loss(run, tmp_path):
    paused = clips.clip(tmp_path / "a.webm", 4, times=[0.5, 0.54, 2, 2.04], sound={})
    padded = tmp_path / "b.webm"
    padded.write_bytes(paused.read_bytes() + b"junk" * 100)
    for path in (paused, padded):
        assert verdict(None, path) == "passed"
        run.video("normalize", path)
        assert not notices(run)


@pytest.mark.parametrize("name", ["browser-jitter.webm", "browser-size-change.webm"])
def test_a_browsers_recording_passes_the_gate(name):
    assert verdict(None, shared_media("recordings", name)) == "passed"


@pytest.mark.parametrize("name", ["a.webm", "a.mkv"])
@pytest.mark.parametrize("number", [2, 30, 80], ids=["start", "middle", "end"])
def test_a_source_that_lost_much_makes_no_frozen_video(run, tmp_path, name, number):
    path = made(tmp_path / name)
    assert break_block(path, number) > 10
    assert run.failure("normalize", path) is Code.SOURCE_UNREADABLE


@pytest.mark.parametrize(("options", "number"), [(SECOND_CLUSTERS, 0), (LIVE, 30), (LIVE, -2)])
def test_a_source_that_lost_little_gets_a_notice(run, tmp_path, options, number):
    path = made(tmp_path / "a.webm", options, seconds=24)
    assert break_block(path, number)
    run.video("normalize", path)
    assert notices(run) == ["damage_skipped"]


def test_a_cut_is_judged_on_its_own_part(run, tmp_path):
    path = made(tmp_path / "a.webm")
    assert break_block(path, 30) > 10
    source = io.BytesIO(path.read_bytes())
    for start in (0, 3):
        run.video("social_cut", source, start_seconds=start, duration_seconds=1)
        assert not notices(run)
    failure = run.failure("social_cut", source, start_seconds=1.4, duration_seconds=1)
    assert failure is Code.SOURCE_UNREADABLE
