"""Landing-page sets for each CPU-second, against 0.1.0: `python -m benchmarks.landing_sets`.

Every role and the broker are counted. The releases take turns on one broker, with the same clips.
It needs Linux, and a quiet machine: roles use CPU time while they wait, too.
"""

import argparse
import contextlib
import uuid
from collections import defaultdict
from concurrent.futures import Future, ThreadPoolExecutor, wait
from fractions import Fraction
from pathlib import Path
from statistics import mean
from urllib.parse import unquote

import av
import httpx
import psutil
from av.filter import Graph
from av.video.reformatter import Interpolation
from PIL import Image

from benchmarks.harness import cpu_seconds
from benchmarks.media import cached, clip_of
from benchmarks.release import VERSION, released
from benchmarks.thumbnail_jobs import busy_clip, run_job, store
from streams.broker.node import Broker
from tests.support import Deployment
from tests.support.brokers import temporary_broker
from tests.support.machine import ONETAKE

TARGET = 2
TODAY = "today"
ROLES = ("table", "worker", "library", "index", "slo", "api")
AT_ONCE = 4
SAMPLE_SECONDS = 0.01
FRAME_SECONDS = (1, 14)
_EXACT = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT


class Results:
    """Of one release on one clip."""

    def __init__(self) -> None:
        self.cpu_seconds: dict[str, list[float]] = defaultdict(list)
        """For a set, by role, with a figure for each turn."""
        self.bytes: dict[str, list[int]] = defaultdict(list)
        self.ssim: dict[str, list[float]] = defaultdict(list)

    @property
    def rates(self) -> list[float]:
        return [1 / sum(turn) for turn in zip(*self.cpu_seconds.values(), strict=True)]


def take_turn(
    broker: Broker, program: tuple[str, ...], sets: int, results: dict[Path, Results]
) -> None:
    with Deployment(broker.address, partitions=4, program=program) as stack:
        pids = {each.role: each.pid for each in stack.start(*ROLES)}
        assert broker.child
        pids["broker"] = broker.child.pid
        api = stack.api()
        sources = {path: store(api, path) for path in results}
        for path, source in sources.items():  # This also warms the stack up.
            judge_pictures(api, path, source, results[path])
        for path, source in sources.items():
            for role, seconds in cost_of_sets(api, source, sets, pids).items():
                results[path].cpu_seconds[role].append(seconds / sets)


def cost_of_sets(
    api: httpx.Client, source: str, count: int, pids: dict[str, int]
) -> dict[str, float]:
    def publish() -> None:
        job = run_job(api, workflow="landing_page", source=source, asset=uuid.uuid4().hex)
        assert len(job["outputs"]) == 9

    [fork_server] = psutil.Process(pids["worker"]).children()
    before = {role: cpu_seconds([pid]) for role, pid in pids.items()}
    reaped_before = sum(fork_server.cpu_times()[2:4])
    with ThreadPoolExecutor(AT_ONCE) as threads:
        jobs = [threads.submit(publish) for _ in range(count)]
        sampled = sample_children(fork_server.pid, jobs)
    for job in jobs:
        job.result()
    cost = {role: cpu_seconds([pid]) - before[role] for role, pid in pids.items()}
    reaped = sum(fork_server.cpu_times()[2:4]) - reaped_before
    # The children of 0.1.0 are never waited for, so the kernel adds their time to no parent's.
    return cost | {"worker": cost["worker"] - reaped, "render and gate": max(reaped, sampled)}


def sample_children(parent: int, jobs: list[Future[None]]) -> float:
    """Their CPU time as last seen, which misses the last moments of each."""
    seen = {}
    while wait(jobs, SAMPLE_SECONDS).not_done:
        for pid in Path(f"/proc/{parent}/task/{parent}/children").read_text().split():
            with contextlib.suppress(psutil.NoSuchProcess):
                seen[pid] = sum(psutil.Process(int(pid)).cpu_times()[:2])
    return sum(seen.values())


def judge_pictures(api: httpx.Client, path: Path, source: str, results: Results) -> None:
    """At named times, since the releases need not choose the same frame."""
    for at in FRAME_SECONDS:
        job = run_job(api, workflow="landing_page", source=source, options={"at_seconds": at})
        frame = frame_at(path, at)
        for output in job["outputs"]:
            with Image.open(unquote(output["location"].removeprefix("file://"))) as picture:
                results.ssim[output["format"]].append(ssim(picture.convert("RGB"), frame))
            results.bytes[output["format"]].append(output["bytes"])


def frame_at(path: Path, at: float) -> av.VideoFrame:
    with av.open(path) as container:
        container.seek(int(at * av.time_base))
        return next(frame for frame in container.decode(video=0) if frame.time > at - 0.001)


def ssim(picture: Image.Image, frame: av.VideoFrame) -> float:
    """FFmpeg's, in YUV 4:4:4, against the frame at the picture's size."""
    original = frame.reformat(*picture.size, "rgb24", "ITU709", interpolation=_EXACT)
    pair = [
        each.reformat(format="yuv444p") for each in (av.VideoFrame.from_image(picture), original)
    ]
    graph = Graph()
    judge, sink = graph.add("ssim"), graph.add("buffersink")
    inputs = [graph.add_buffer(each, time_base=Fraction(1)) for each in pair]
    for number, each in enumerate(inputs):
        each.link_to(judge, 0, number)
    judge.link_to(sink)
    graph.configure()
    for buffer, each in zip(inputs, pair, strict=True):
        each.pts, each.time_base = 0, Fraction(1)
        buffer.push(each)
        buffer.push(None)
    return float(graph.vpull().metadata["lavfi.ssim.All"])


def report(path: Path, old: Results, new: Results) -> None:
    print(path.name)
    for name, results in ((VERSION, old), (TODAY, new)):
        rates = " and ".join(f"{rate:.2f}" for rate in results.rates)
        roles = (f"{role} {1000 * mean(each):.0f}" for role, each in results.cpu_seconds.items())
        print(f"  {name:<6}{rates} sets a CPU-second; ms a set: {', '.join(roles)}")
    for name in old.bytes:
        before, after = sum(old.bytes[name]), sum(new.bytes[name])
        print(
            f"  {name:<6}{after / before:.3f} times the bytes, "
            f"SSIM {mean(new.ssim[name]):.4f} against {mean(old.ssim[name]):.4f}"
        )
    ratio = mean(new.rates) / mean(old.rates)
    print(
        f"  ratio {ratio:.2f}, target at least {TARGET}: {'met' if ratio >= TARGET else 'MISSED'}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one turn each, with fewer sets")
    parser.add_argument("--clip", type=Path, help="one more: upright, in BT.709, and over 14 s")
    arguments = parser.parse_args()
    clips = [busy_clip(30), cached("pattern-30.mp4", "-i", clip_of(1), "-t", 30, "-c", "copy")]
    clips += filter(None, [arguments.clip])
    programs = {TODAY: ONETAKE, VERSION: released()}
    results = {name: {path: Results() for path in clips} for name in programs}
    # The broker gets quicker as it warms up, so today's code has the coldest turn.
    turns, sets = ([*programs], 4) if arguments.quick else ([*programs, *reversed(programs)], 40)
    with temporary_broker(sync_to_disk=True) as broker:
        for name in turns:
            take_turn(broker, programs[name], sets, results[name])
    for path in clips:
        report(path, results[VERSION][path], results[TODAY][path])


if __name__ == "__main__":
    main()
