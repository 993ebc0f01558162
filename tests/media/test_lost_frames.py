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


@pytest.mark.parametrize("number", [30, 80], ids=["middle", "end"])
def test_damage_may_look_like_padding(run, tmp_path, number):
    path = made(tmp_path / "a.webm")
    assert break_block(path, number, filler=b"\xec\x10\xff\xff\xff") > 10
    assert run.failure("normalize", path) is Code.SOURCE_UNREADABLE


OTHERS = ["a.ts", "a.m2ts", "a.flv", "a.wmv", "a.ogv", "a.avi"]


def lose_pictures(path, first, count):
    places = pictures(path)
    for place in places[first::3][:count]:
        overwrite(path, place - 8, bytes(16))
    assert len(pictures(path)) < len(places)


def of_keyframes(path, **options):
    """Its decoder misses nothing when a frame is gone."""
    return clips.clip(
        path,
        paint=lambda at: clips.noise((64, 64), round(at * 25)),
        options={"g": "1"},
        **{"seconds": 4} | options,
    )


@pytest.mark.parametrize("name", OTHERS)
def test_other_containers_lose_frames_too(run, tmp_path, name):
    path = of_keyframes(tmp_path / name)
    run.video("normalize", path)
    assert not notices(run)
    lose_pictures(path, 30, 1)
    run.video("normalize", path)
    assert notices(run) == ["damage_skipped"]
    lose_pictures(path, 40, 15)
    assert run.failure("normalize", path) is Code.SOURCE_UNREADABLE


@pytest.mark.parametrize("name", OTHERS)
def test_other_containers_may_pause(run, tmp_path, name):
    times = [start + n / 25 for start in (0, 3) for n in range(25)]
    run.video("normalize", of_keyframes(tmp_path / name, times=times))
    assert not notices(run)


def test_an_ogg_may_lose_its_last_page_but_one(run, tmp_path):
    path = of_keyframes(tmp_path / "a.ogv")
    overwrite(path, pictures(path)[-2] + 100, b"junk")
    run.video("normalize", path)
    assert notices(run) == ["damage_skipped"]


def test_packets_that_a_broadcast_dropped_are_a_loss(run, tmp_path):
    path = made(tmp_path / "a.ts", None)
    content, places = path.read_bytes(), pictures(path)
    path.write_bytes(content[: places[30]] + content[places[32] :])
    run.video("normalize", path)
    assert notices(run) == ["damage_skipped"]


def test_a_pause_between_joined_recordings_is_no_loss(run, tmp_path):
    path = tmp_path / "a.ts"
    takes = ([start + n / 25 for n in range(25)] for start in (1, 5))
    path.write_bytes(b"".join([clips.clip(path, times=times).read_bytes() for times in takes]))
    run.video("normalize", path)
    assert not notices(run)


def test_a_cut_is_judged_on_its_own_part(run, tmp_path):
    path = made(tmp_path / "a.webm")
    assert break_block(path, 30) > 10
    source = io.BytesIO(path.read_bytes())
    for start in (0, 3):
        run.video("social_cut", source, start_seconds=start, duration_seconds=1)
        assert not notices(run)
    failure = run.failure("social_cut", source, start_seconds=1.4, duration_seconds=1)
    assert failure is Code.SOURCE_UNREADABLE
