"""The same ladder from one ffmpeg command, and how two ladders are compared."""

import re
import subprocess
from collections.abc import Callable
from pathlib import Path

import m3u8

from benchmarks.media import FFMPEG, RATE, Cost, run
from processors.media.picture.geometry import Size
from processors.media.streaming.ladder import Rendition, full_ladder
from processors.media.writing.encoding import stream_options
from schemas.operations.stream import StreamPlan

_COMPARED_SECONDS = 60
"""Enough for a join of two parts, and for four slides."""


def by_quality(rung: Rendition) -> dict[str, str]:
    return stream_options(rung.crf, rung.kbps)


def at_a_fixed_rate(rung: Rendition) -> dict[str, str]:
    """Aims at the ceiling, but adds no filler where it cannot spend that much."""
    options = by_quality(rung) | {"b": f"{rung.kbps}k"}
    del options["crf"]
    return options


def ffmpeg_ladder(
    source: Path, plan: StreamPlan, options: Callable[[Rendition], dict[str, str]], playlist: Path
) -> Cost:
    """From 1080p. As ours does, it decodes once, and scales each rung from the next larger."""
    rungs = full_ladder(plan, Size(1920, 1080))[::-1]
    graph, outputs = "[0:v]null", []
    for number, rung in enumerate(rungs):
        graph += f",scale={rung.size.width}:{rung.size.height}"
        graph += f",split[rung{number}][on{number}];[on{number}]null"
        outputs += ["-map", f"[rung{number}]"]
        for name, value in options(rung).items():
            outputs += [f"-{name}:v:{number}", value]
    variants = " ".join(f"v:{number},agroup:sound" for number in range(len(rungs)))
    playlist.parent.mkdir()
    command = (
        *(*FFMPEG, "-i", source, "-filter_complex", f"{graph},nullsink", *outputs),
        *(
            "-c:v",
            "libx264",
            "-force_key_frames",
            f"expr:gte(n,n_forced*{plan.segment_seconds * RATE})",
        ),
        *("-map", "0:a", "-c:a", "aac", "-b:a", f"{plan.audio_kbps}k"),
        *("-f", "hls", "-hls_time", plan.segment_seconds, "-hls_playlist_type", "vod"),
        *("-hls_segment_type", "fmp4", "-var_stream_map", f"{variants} a:0,agroup:sound"),
        *("-master_pl_name", playlist.name, playlist.with_name("rendition-%v.m3u8")),
    )
    return run(command)


def total_bytes(playlist: Path) -> int:
    return sum(each.stat().st_size for each in playlist.parent.iterdir())


def ssim_by_rung(playlist: Path, source: Path) -> dict[int, float]:
    """Against the source at the rung's size, frame by frame."""
    found = {}
    for variant in m3u8.load(str(playlist)).playlists:
        if not variant.stream_info.resolution:  # ffmpeg also lists its sound alone.
            continue
        width, height = variant.stream_info.resolution
        in_order = f"settb=1/{RATE},setpts=N"
        graph = f"[0:v]{in_order}[rung];[1:v]scale={width}:{height},{in_order}[source]"
        command = (
            *("ffmpeg", "-nostdin", "-i", playlist.with_name(variant.uri), "-i", source),
            *("-lavfi", f"{graph};[rung][source]ssim=shortest=1", "-an"),
            *("-frames:v", _COMPARED_SECONDS * RATE, "-f", "null", "-"),
        )
        log = subprocess.run([*map(str, command)], capture_output=True, text=True, check=True)
        found[height] = float(re.findall(r"All:([\d.]+)", log.stderr)[-1])
    return found


def frames_in(path: Path) -> int:
    """Decodes a file's or a playlist's picture and sound, which must give no warning."""
    command = (
        "ffmpeg",
        "-nostdin",
        "-v",
        "warning",
        "-i",
        path,
        "-progress",
        "-",
        "-f",
        "null",
        "-",
    )
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert not done.stderr, done.stderr[:2000]
    return int(re.findall(r"^frame=(\d+)", done.stdout, re.MULTILINE)[-1])
