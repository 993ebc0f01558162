"""What the benchmarks of previews and landing pages share: clips and jobs."""

import json
import uuid
from pathlib import Path
from typing import Any

import httpx
from PIL import ImageChops

from benchmarks.media import CACHE
from tests.support.clips import clip, noise


def make_clip(path: Path, seconds: int) -> Path:
    size = (1920, 1080)
    scene = noise((96, 54)).resize(size)
    views = [ImageChops.offset(scene, 40 * n, 0) for n in range(seconds)]
    return clip(path, seconds, size, paint=lambda at: views[int(at)], options={"g": "50"})


def busy_clip(seconds: int) -> Path:
    """1080p H.264 full of detail, with a keyframe of 400 kB every 2 s."""
    if not (path := CACHE / f"busy-{seconds}.mp4").exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        make_clip(path.with_stem("busy-unfinished"), seconds).rename(path)
    return path


def store(api: httpx.Client, path: Path) -> str:
    stored = api.post("/v1/sources", content=path.read_bytes()).raise_for_status()
    return str(stored.json()["source"])


def run_job(api: httpx.Client, **request: object) -> dict[str, Any]:
    """The job as its event stream shows it, once it has succeeded."""
    key = {"Idempotency-Key": uuid.uuid4().hex}
    job: dict[str, Any] = api.post("/v1/jobs", json=request, headers=key).raise_for_status().json()
    with api.stream("GET", f"/v1/jobs/{job['job_id']}/events") as events:
        for line in events.iter_lines():
            if line.startswith("data:") and (job := json.loads(line[5:]))["ended"]:
                break
    assert job["state"] == "succeeded", job["code"]
    return job
