"""A draft from submit to `succeeded`: `python -m benchmarks.draft_preview [--quick]`.

The client uses the HTTP API and its event stream, on an idle stack whose broker syncs to disk.
The yardstick is ffmpeg writing the frame at a given time, with no choice, gate or storage.
"""

import argparse
import time
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from statistics import mean, median, quantiles

import httpx

from benchmarks.harness import cpu_seconds
from benchmarks.media import FFMPEG, Cost, run, verdict
from benchmarks.thumbnail_jobs import busy_clip, run_job, store
from processors.media.picture.frame_choice import representative_frame
from processors.media.reading.clip import open_clip
from processors.media.reading.source import Source
from schemas.operations.thumbnails import Thumbnails
from tests.support import Deployment
from tests.support.brokers import temporary_broker

TARGET = 1.25
STEPS = (
    "request, until Kafka has the upload",
    "table, claim and fork, until running",
    "render and store",
    "gate and verdict",
    "table, index and event stream",
)


def chosen_time(path: Path) -> float:
    with path.open("rb") as file, open_clip(Source(file), Thumbnails().inputs) as clip:
        return representative_frame(clip, lambda _: None).time


def ffmpeg_frame(path: Path, at: float, folder: Path) -> Cost:
    frame = ("-frames:v", 1, "-vf", "scale=320:-2", "-quality", 80, folder / "ffmpeg.webp")
    return run((*FFMPEG, "-ss", at, "-i", path, *frame))


def step_seconds(api: httpx.Client, source: str) -> list[float]:
    began = time.time()
    job = run_job(api, workflow="draft_preview", source=source)
    seen = time.time()
    entered = [datetime.fromisoformat(each["at"]).timestamp() for each in job["history"]]
    return [later - earlier for earlier, later in pairwise([began, *entered, seen])]


def show(name: str, seconds: list[float], cpu: list[float]) -> None:
    low, middle, high = (1000 * each for each in quantiles(seconds))
    print(f"  {middle:6.0f} ms ({low:.0f} to {high:.0f}), {1000 * mean(cpu):.0f} ms of CPU  {name}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="fewer runs")
    seconds, runs = 30, 7 if parser.parse_args().quick else 25
    path = busy_clip(seconds)
    chosen = chosen_time(path)
    steps, cpu, worker_cpu, at_any, at_chosen = [], [], [], [], []
    with temporary_broker(sync_to_disk=True) as broker, Deployment(broker, partitions=4) as stack:
        worker, *others = stack.start("worker", "table", "index", "api")
        rest = [broker.child.pid, *(each.pid for each in others)]
        api = stack.api()
        source = store(api, path)
        first = sum(step_seconds(api, source))
        for n in range(runs):  # In turns, so that all meet the same machine.
            at_any.append(ffmpeg_frame(path, seconds * (n + 0.5) / runs, stack.folder))
            at_chosen.append(ffmpeg_frame(path, chosen, stack.folder))
            rest_before, worker_before = cpu_seconds(rest), cpu_seconds([worker.pid])
            steps.append(step_seconds(api, source))
            worker_cpu.append(cpu_seconds([worker.pid]) - worker_before)
            cpu.append(worker_cpu[-1] + cpu_seconds(rest) - rest_before)
    print(f"{seconds} s of 1080p, {runs} runs: medians with quartiles, and mean CPU time")
    for name, times in zip(STEPS, zip(*steps, strict=True), strict=True):
        print(f"  {median(times) * 1000:6.0f} ms  {name}")
    print(f"  {first * 1000:6.0f} ms  the stack's first job, which is not counted")
    totals = [*map(sum, steps)]
    show(f"submit to succeeded; the worker's CPU is {1000 * mean(worker_cpu):.0f} ms", totals, cpu)
    for name, costs in (("times across the clip", at_any), (f"our frame, {chosen:g} s", at_chosen)):
        walls, cpus, _ = map(list, zip(*costs, strict=True))
        show(f"ffmpeg at {name}", walls, cpus)
        by_cpu = f"{mean(cpu) / mean(cpus):.2f}, the worker {mean(worker_cpu) / mean(cpus):.2f}"
        ratio = median(totals) / median(walls)
        verdict(f"against ffmpeg at {name}", ratio, TARGET, f"(by CPU time {by_cpu})")


if __name__ == "__main__":
    main()
