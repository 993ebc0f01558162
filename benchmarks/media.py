"""Thumbnails and cuts beside ffmpeg and ffmpegthumbnailer: `python -m benchmarks.media [--quick]`.

Every contestant is a fresh process, timed from outside, except for the one marked as forked: that
is how the worker renders, with the libraries already loaded. They take turns; medians are compared.
The clips are made once and kept in the user's cache folder; they take about 2 GB.
"""

import argparse
import compileall
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from processors.executor.children import CHILD_ENVIRONMENT
from processors.media.writing import encoding
from schemas.operations.encoded import QUALITY_PROFILES

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "onetake" / "benchmarks"
WIDTHS = (320, 640, 1280)
PIECE_SECONDS, RATE = 20, 30
CUT_START = 12
FFMPEG = ("ffmpeg", "-nostdin", "-v", "error", "-y")

_IMPORTS = """
import json, os, pathlib, sys, time
from processors.media.render import preload, render
from schemas.operations import OPERATIONS

operation, changes, source, folder = sys.argv[1:]
def work():
    offer, options = json.loads(changes)
    plan = OPERATIONS[operation](**offer).plan(options)
    render(plan, [open(source, "rb")], pathlib.Path(folder), lambda progress: None)
"""
FRESH = _IMPORTS + "work()"
FORKED = f"""{_IMPORTS}
preload()
began = time.perf_counter()
if not os.fork():
    work()
    os._exit(0)
_, status, usage = os.wait4(-1, 0)
assert status == 0
print(time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000)
"""

Command = tuple[object, ...]


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


def run(*commands: Command) -> Cost:
    """One after the other."""
    began, cpu, peak = time.perf_counter(), 0.0, 0
    for command in commands:
        process = subprocess.Popen([str(word) for word in command])
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            sys.exit(f"{command[0]} failed")
        cpu, peak = cpu + usage.ru_utime + usage.ru_stime, max(peak, usage.ru_maxrss)
    return Cost(time.perf_counter() - began, cpu, peak / 1000)


def forked(command: Command) -> Cost:
    printed = subprocess.check_output([*map(str, command)], env=os.environ | CHILD_ENVIRONMENT)
    return Cost(*map(float, printed.split()))


def race(rounds: int, contestants: dict[str, Callable[[], Cost]]) -> list[Cost]:
    laps = [[measure() for measure in contestants.values()] for _ in range(rounds)]
    costs = [
        Cost(*map(statistics.median, zip(*own, strict=True))) for own in zip(*laps, strict=True)
    ]
    for name, (seconds, cpu_seconds, megabytes) in zip(contestants, costs, strict=True):
        print(f"  {name:<36}{seconds:7.3f} s {cpu_seconds:7.3f} s of CPU {megabytes:5.0f} MB")
    return costs


def verdict(what: str, measured: float, target: float, note: str = "") -> None:
    outcome = "met" if measured <= target else "MISSED"
    print(f"  {what:<52}{measured:7.2f}  target <= {target:<5g}{outcome} {note}")


def compare(what: str, ours: Cost, theirs: Cost, target: float) -> None:
    by_cpu = f"(by CPU time {ours.cpu_seconds / theirs.cpu_seconds:.2f})"
    verdict(what, ours.seconds / theirs.seconds, target, by_cpu)


def cached(name: str, *arguments: object) -> Path:
    path = CACHE / name
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_stem(f"unfinished-{os.getpid()}")
        run((*FFMPEG, *arguments, unfinished))
        unfinished.rename(path)
    return path


def clip_of(minutes: int) -> Path:
    """1080p H.264 at 2 Mbit/s with B-frames, a keyframe every 2 s, and AAC."""
    piece = cached(
        "piece.mp4",
        *("-f", "lavfi", "-i", f"testsrc2=s=1920x1080:r={RATE}:d={PIECE_SECONDS}"),
        *("-f", "lavfi", "-i", f"sine=r=48000:d={PIECE_SECONDS}", "-ac", 2),
        *("-preset", "veryfast", "-b:v", "2M", "-g", 2 * RATE, "-colorspace", "bt709"),
    )
    laps = minutes * 60 // PIECE_SECONDS
    return cached(f"{minutes}-minutes.mp4", "-stream_loop", laps - 1, "-i", piece, "-c", "copy")


def ours(
    operation: str, changes: object, source: Path, folder: Path, script: str = FRESH
) -> Command:
    """`changes` is a pair: the offer's settings, and the job's options."""
    return sys.executable, "-c", script, operation, json.dumps(changes), source, folder


def thumbnails(folder: Path, minutes: int, rounds: int) -> None:
    print(f"Three JPEG widths from {minutes} minutes of 1080p")
    source, jpegs = clip_of(minutes), ({"output_formats": ["jpeg"], "widths": WIDTHS}, {})
    graph = "thumbnail,split=3" + "".join(f"[in{width}]" for width in WIDTHS)
    graph += "".join(f";[in{width}]scale={width}:-1[out{width}]" for width in WIDTHS)
    outputs = [
        word
        for width in WIDTHS
        for word in ("-map", f"[out{width}]", "-frames:v", 1, "-q:v", 3, folder / f"f{width}.jpg")
    ]
    longer = clip_of(10 * minutes)
    thumbnailer_runs = [
        ("ffmpegthumbnailer", "-i", source, "-s", width, "-o", folder / f"t{width}.jpg")
        for width in WIDTHS
    ]
    short, warm, long, ffmpeg, thumbnailer = race(
        rounds,
        {
            "onetake": lambda: run(ours("thumbnails", jpegs, source, folder)),
            "onetake, forked": lambda: forked(ours("thumbnails", jpegs, source, folder, FORKED)),
            "onetake, ten times as long": lambda: run(ours("thumbnails", jpegs, longer, folder)),
            "ffmpeg's thumbnail filter": lambda: run(
                (*FFMPEG, "-i", source, "-filter_complex", graph, *outputs)
            ),
            "ffmpegthumbnailer, three runs": lambda: run(*thumbnailer_runs),
        },
    )
    for name, cost in (("fresh", short), ("forked", warm)):
        compare(f"{name}: time against ffmpeg", cost, ffmpeg, 0.5)
        compare(f"{name}: time against ffmpegthumbnailer", cost, thumbnailer, 1)
    verdict("memory, MB", short.megabytes, 200)
    compare("ten times as long: time", long, short, 1.5)
    verdict("ten times as long: memory", long.megabytes / short.megabytes, 1.5)


def cut(folder: Path, minutes: int, seconds: int, rounds: int) -> None:
    print(f"A {seconds} s cut from 1080p to 720p")
    source, quality = clip_of(minutes), QUALITY_PROFILES["standard"]
    span = ("-ss", CUT_START, "-t", seconds, "-i", source)
    same_settings = [
        word
        for name, value in encoding.x264_options(quality.crf, quality.video_kbps, RATE).items()
        for word in (f"-{name}", value)
    ]
    ffmpeg_cut = (
        *(*FFMPEG, *span, "-vf", "scale=1280:720", "-c:v", "libx264", *same_settings),
        *("-b:a", f"{quality.audio_kbps}k", "-movflags", "+faststart", folder / "ffmpeg.mp4"),
    )
    options = {"start_seconds": CUT_START, "duration_seconds": seconds}
    onetake, ffmpeg = race(
        rounds,
        {
            "onetake": lambda: run(ours("social_cut", ({}, options), source, folder)),
            "ffmpeg": lambda: run(ffmpeg_cut),
        },
    )
    compare("time against ffmpeg", onetake, ffmpeg, 1.15)
    for name, path in (("onetake", folder / "video.mp4"), ("ffmpeg", folder / "ffmpeg.mp4")):
        print(f"  {name:<10}SSIM {ssim(path, span):.4f}, {path.stat().st_size / 1e6:.2f} MB")


def ssim(path: Path, span: Command) -> float:
    """Against the source, frame by frame in order."""
    in_order = f"settb=1/{RATE},setpts=N"
    graph = f"[0:v]{in_order}[cut];[1:v]scale=1280:720,{in_order}[source];[cut][source]ssim"
    command = ("ffmpeg", "-nostdin", "-i", path, *span, "-lavfi", graph, "-an", "-f", "null", "-")
    log = subprocess.run([*map(str, command)], capture_output=True, text=True, check=True).stderr
    return float(re.findall(r"All:([\d.]+)", log)[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="shorter clips and fewer rounds")
    quick = parser.parse_args().quick
    for package in ("processors/media", "schemas"):  # As installing does.
        compileall.compile_dir(Path(__file__).parents[1] / package, quiet=1)
    with tempfile.TemporaryDirectory() as folder:
        thumbnails(Path(folder), *((1, 3) if quick else (10, 9)))
        cut(Path(folder), *((1, 4, 1) if quick else (10, 30, 3)))


if __name__ == "__main__":
    main()
