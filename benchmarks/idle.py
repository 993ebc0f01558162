"""What `onetake up` costs with nothing to do: `python -m benchmarks.idle [--quick]`. Needs Linux.

The stack has its default settings, and has made one set of thumbnails. A process's proportional
set size (PSS) counts its share of each page, so the sizes add up. Its resident size (RSS) counts
every shared page in full. Other programs that use the same libraries take shares too, so a third
total charges the stack for all that it has read of each file.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import psutil

from benchmarks.harness import family
from streams.process.child import Child

TARGET_PERCENT, TARGET_MB = 5, 600
ONETAKE = (sys.executable, "-m", "onetake")
# In a process of its own, or this one would take a share of the media libraries' pages.
WRITE_CLIP = "import sys; from onetake.demo.clip import write_clip; write_clip(sys.argv[1])"


def processes_of(up: psutil.Process, data: Path) -> dict[psutil.Process, str]:
    """Every process of a stack, under the name of the part that it belongs to."""
    named = dict.fromkeys(family(up.pid), "up")
    for name, pid in json.loads((data / "stack.json").read_text())["pids"].items():
        named[part := psutil.Process(pid)] = name
        named |= dict.fromkeys(part.children(recursive=True), f"{name}'s children")
    return named


def cpu_seconds(named: dict[psutil.Process, str]) -> Counter[str]:
    seconds = Counter[str]()
    for process, name in named.items():
        seconds[name] += sum(process.cpu_times()[:4])  # type: ignore[assignment]
    return seconds


def with_files_whole(processes: Iterable[psutil.Process]) -> int:
    """Their shares of anonymous memory, and of each file the most that one of them has read."""
    anonymous, files = 0, Counter[str]()
    for process in processes:
        summary = Path(f"/proc/{process.pid}/smaps_rollup").read_text()
        anonymous += 1024 * int(summary.partition("Pss_Anon:")[2].split()[0])
        files |= Counter({each.path: each.rss - each.anonymous for each in process.memory_maps()})
    return anonymous + files.total()


def report(named: dict[psutil.Process, str], seconds: float) -> None:
    began, before = time.monotonic(), cpu_seconds(named)
    time.sleep(seconds)
    used, seconds = cpu_seconds(named) - before, time.monotonic() - began
    pss, rss = Counter[str](), Counter[str]()
    for process, name in named.items():
        memory = process.memory_full_info()
        pss[name] += memory.pss
        rss[name] += memory.rss
    rows = [(name, used[name], size, rss[name]) for name, size in pss.most_common()]
    print(f"{f'Idle for {seconds:.0f} s':20}{'% of a core':>12}{'PSS, MB':>10}{'RSS, MB':>10}")
    for name, cpu, share, whole in (*rows, ("total", used.total(), pss.total(), rss.total())):
        print(f"{name:20}{100 * cpu / seconds:12.2f}{share / 1e6:10.0f}{whole / 1e6:10.0f}")
    print(f"{'with its files whole':32}{with_files_whole(named) / 1e6:10.0f}")
    print(f"{'target, at most':20}{TARGET_PERCENT:12.2f}{TARGET_MB:10}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    settling, measuring = (10, 15) if parser.parse_args().quick else (120, 120)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed copy has its bytecode.
    with tempfile.TemporaryDirectory(prefix="onetake-idle-") as temporary:
        folder = Path(temporary)
        data, clip, config = folder / "data", folder / "clip.mp4", folder / "onetake.toml"
        config.touch()
        subprocess.run([sys.executable, "-c", WRITE_CLIP, clip], check=True)
        places = ("--data-dir", data, "--config", config)
        up = Child([*ONETAKE, "up", *places, "--port", "0"], folder / "up.log")
        try:
            while not (data / "stack.json").exists():
                if not up.running:
                    sys.exit(up.output())
                time.sleep(0.5)
            job = ("submit", clip, "--workflow", "landing_page", "--wait")
            subprocess.run(
                [*ONETAKE, *job, "--data-dir", data], check=True, stdout=subprocess.DEVNULL
            )
            time.sleep(settling)
            report(processes_of(psutil.Process(up.pid), data), measuring)
        finally:
            up.stop(60)


if __name__ == "__main__":
    main()
