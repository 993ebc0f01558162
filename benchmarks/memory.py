"""Peak memory on the largest sources, beside the estimate: `python -m benchmarks.memory [NAME...]`.

Each render is a fork of a process that has loaded the libraries, as in the worker. The sources
are made once, and kept in the user's cache folder.
"""

import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from PIL import Image

from benchmarks.media import CACHE, FFMPEG
from processors.executor.children import CHILD_ENVIRONMENT
from processors.media.memory import job_bytes, reserving
from processors.media.render import preload, render
from schemas.operations import OPERATIONS

ON_VIDEO: dict[str, dict[str, object]] = {"thumbnails": {}, "social_cut": {"duration_seconds": 1}}
ON_STILLS: dict[str, dict[str, object]] = {"image_to_video": {"duration_seconds": 1}}


def clip(size: str, pixel_format: str, rate: int, path: Path) -> None:
    """With the three reference frames and the B-frames that x264 uses by default."""
    pattern = "-f", "lavfi", "-i", f"smptebars={size}:r={rate}:d=1"
    coding = "-pix_fmt", pixel_format, "-preset", "ultrafast", "-refs", "3", "-bf", "3"
    subprocess.run([*FFMPEG, *pattern, *coding, "-threads", "1", path], check=True)


def photo(size: tuple[int, int], mode: str, path: Path, **options: object) -> None:
    Image.linear_gradient("L").resize(size, Image.Resampling.NEAREST).convert(mode).save(
        path, **options
    )


SOURCES: dict[str, Callable[[Path], None]] = {
    "1080p.mp4": partial(clip, "1920x1080", "yuv420p", 30),
    "4k-10-bit.mp4": partial(clip, "3840x2160", "yuv420p10le", 30),
    "8192x4608-10-bit-444.mp4": partial(clip, "8192x4608", "yuv444p10le", 12),
    "200-megapixel.jpg": partial(photo, (16320, 12240), "RGB"),
    "200-megapixel-progressive-grey.jpg": partial(photo, (16320, 12240), "L", progressive=True),
    "200-megapixel-progressive.jpg": partial(photo, (16320, 12240), "RGB", progressive=True),
    "65000x1840.png": partial(photo, (65000, 1840), "RGBA", compress_level=1),
    "48-megapixel.webp": partial(photo, (8064, 6048), "RGB", method=0),
}


def in_a_fork(work: Callable[[], None]) -> None:
    if not os.fork():
        work()
        os._exit(0)
    if os.wait()[1]:
        sys.exit(1)


def measure(source: Path, operation: str, options: dict[str, object]) -> None:
    plan, asked = OPERATIONS[operation]().plan(options), [0]
    with (
        tempfile.TemporaryDirectory() as folder,
        source.open("rb") as file,
        reserving(asked.append),
    ):
        render(plan, [file], Path(folder), lambda _: None)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    estimate = job_bytes(plan, max(asked))
    print(f"{source.name:36}{operation:16}{peak / 1e6:6.0f} MB{estimate / 1e6:8.0f} MB", flush=True)


def main(names: list[str]) -> None:
    CACHE.mkdir(parents=True, exist_ok=True)
    preload()
    print(f"{'':52}{'peak':>9}{'estimate':>11}", flush=True)
    for name in names or SOURCES:
        if not (source := CACHE / name).exists():
            in_a_fork(partial(SOURCES[name], unfinished := CACHE / f"unfinished-{name}"))
            unfinished.rename(source)
        for operation, options in (ON_VIDEO if name.endswith(".mp4") else ON_STILLS).items():
            in_a_fork(partial(measure, source, operation, options))


if __name__ == "__main__":
    if not CHILD_ENVIRONMENT.items() <= os.environ.items():  # It is read as a process starts.
        os.execve(sys.executable, sys.orig_argv, os.environ | CHILD_ENVIRONMENT)
    main(sys.argv[1:])
