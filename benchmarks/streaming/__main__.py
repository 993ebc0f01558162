"""What a stream costs: `python -m benchmarks.streaming [NAME ...] [--quick] [--seconds N]`.

Ours is a job on a stack of its own, from its submission to `succeeded`, with the gate. It needs
Linux, two idle cores and ffmpeg.
"""

import argparse
import contextlib
import functools
import os
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.harness import silence_retries
from benchmarks.media import Cost, verdict
from benchmarks.streaming import peer, sources
from benchmarks.streaming.ours import Streamed, held_to, streamed
from processors.media.streaming.ladder import Rendition
from schemas.operations.stream import Stream
from tests.support.brokers import temporary_broker

SAME_SSIM = 0.005
LEAST_SPEED_UP = 1.7
CORE, OTHER_CORE, *_ = sorted(os.sched_getaffinity(0), reverse=True)


@dataclass
class Trial:
    broker: str
    folder: Path
    seconds: int
    offer: dict[str, object]
    keeping: contextlib.ExitStack

    def ours(
        self, name: str, source: Path, cores: Sequence[int] = (CORE,), kill_at: float | None = None
    ) -> Streamed:
        job = streamed(self.broker, source, self.offer, cores=cores, kill_after_cpu_seconds=kill_at)
        result = self.keeping.enter_context(job)
        print(f"  {name:<24}{result}")
        return result

    @functools.cached_property
    def camera(self) -> Path:
        return sources.camera(self.folder, self.seconds)

    @functools.cached_property
    def one_worker(self) -> Streamed:
        """Three measures compare with this run."""
        return self.ours("one worker", self.camera)

    def beside_ffmpeg(
        self, ours: Streamed, source: Path, options: Callable[[Rendition], dict[str, str]]
    ) -> tuple[Cost, float]:
        """Judges their quality. Returns ffmpeg's cost, and our bytes against its."""
        playlist = self.folder / source.stem / "stream.m3u8"
        with held_to(CORE):
            theirs = peer.ffmpeg_ladder(source, Stream(**self.offer).plan({}), options, playlist)
            our_ssim, their_ssim = (peer.ssim_by_rung(p, source) for p in (ours.playlist, playlist))
        print(f"  {'ffmpeg':<24}{theirs.seconds:8.1f} s {theirs.cpu_seconds:8.1f} s of CPU")
        our_bytes, their_bytes = peer.total_bytes(ours.playlist), peer.total_bytes(playlist)
        print(f"  {our_bytes / 1e6:.2f} MB against {their_bytes / 1e6:.2f} MB")
        assert our_ssim.keys() == their_ssim.keys()
        for height, ssim in our_ssim.items():
            print(f"  {height:4}p: SSIM {ssim:.4f} against {their_ssim[height]:.4f}")
        loss = max(their_ssim[height] - ssim for height, ssim in our_ssim.items())
        verdict("SSIM below ffmpeg's at the worst rung, thousandths", 1000 * loss, 1000 * SAME_SSIM)
        return theirs, our_bytes / their_bytes


def ladder(trial: Trial) -> None:
    """A ladder from 1080p on one worker, against one ffmpeg command"""
    ours = trial.one_worker
    theirs, _ = trial.beside_ffmpeg(ours, trial.camera, peer.by_quality)
    verdict("CPU time against ffmpeg", ours.cpu_seconds / theirs.cpu_seconds, 1.3)


def workers(trial: Trial) -> None:
    """Two workers against one, each held to a core, from 1080p"""
    one, two = trial.one_worker, trial.ours("two workers", trial.camera, (CORE, OTHER_CORE))
    ratio = one.seconds / two.seconds
    outcome = "met" if ratio >= LEAST_SPEED_UP else "MISSED"
    print(f"  {'times as fast':<52}{ratio:7.2f}  target >= {LEAST_SPEED_UP:<5g}{outcome}")


def killed(trial: Trial) -> None:
    """A worker killed at 90% against one left alone, from 1080p"""
    whole = trial.one_worker
    struck = trial.ours("killed", trial.camera, kill_at=0.9 * whole.cpu_seconds)
    verdict("CPU time in all", struck.cpu_seconds / whole.cpu_seconds, 1.1)


def length(trial: Trial) -> None:
    """240p against a source ten times as long"""
    short = trial.ours("short", sources.small_camera(trial.folder, trial.seconds))
    long = trial.ours("ten times as long", sources.small_camera(trial.folder, 10 * trial.seconds))
    verdict("time", long.seconds / short.seconds, 11)
    verdict("the worker's memory", long.megabytes / short.megabytes, 1.2)


def slides(trial: Trial) -> None:
    """A slide lecture in 1080p, against a ladder at fixed bit rates"""
    source = sources.slides(trial.folder, trial.seconds)
    _, bytes_ratio = trial.beside_ffmpeg(
        trial.ours("onetake", source), source, peer.at_a_fixed_rate
    )
    verdict("bytes against the fixed rates", bytes_ratio, 0.5)


def six_hours(trial: Trial) -> None:
    """The longest source, at 240p, decoded again by ffmpeg"""
    source = sources.small_camera(trial.folder, trial.seconds)
    playlist = trial.ours("onetake", source).playlist
    ours, wanted = peer.frames_in(playlist), peer.frames_in(source)
    print(f"  {ours} frames with no warning, of the source's {wanted}")
    verdict("frames lost or added", abs(ours - wanted), 0)


# The source's seconds: in full, and with --quick.
TRIALS = {
    ladder: (600, 4),
    workers: (600, 4),
    killed: (600, 4),
    length: (600, 2),
    slides: (600, 4),
    six_hours: (6 * 3600 - 2, 4),
}


def main() -> None:
    by_name = {measure.__name__: measure for measure in TRIALS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(by_name)}")
    parser.add_argument("--quick", action="store_true", help="sizes too small for the targets")
    parser.add_argument("--seconds", type=int, help="the source's length")
    asked = parser.parse_args()
    if unknown := [name for name in asked.names if name not in by_name]:
        parser.error(f"there is no {unknown[0]}; choose from {', '.join(by_name)}")
    if asked.seconds is not None and asked.seconds < 2:
        parser.error("--seconds must be at least 2")
    offer = {"segment_seconds": 1, "part_seconds": 2} if asked.quick else {}
    silence_retries()
    with temporary_broker() as broker, contextlib.ExitStack() as keeping:
        folder = Path(keeping.enter_context(tempfile.TemporaryDirectory()))
        trial = functools.cache(lambda size: Trial(broker.address, folder, size, offer, keeping))
        for name in asked.names or by_name:
            measure = by_name[name]
            seconds = asked.seconds or TRIALS[measure][asked.quick]
            print(f"{name}: {measure.__doc__} ({seconds} s)", flush=True)
            measure(trial(seconds))


if __name__ == "__main__":
    main()
