"""`make bench`: every benchmark in turn. Give `--quick` to try them out."""

import subprocess
import sys

BENCHMARKS = (
    "table",
    "signals",
    "media",
    "streaming",
    "draft_preview",
    "landing_sets",
    "overload",
    "pipelines",
    "api",
    "pools",
    "search",
    "providers",
    "idle",
)

if __name__ == "__main__":
    failed = []
    for name in BENCHMARKS:
        print(f"\n== benchmarks.{name}", flush=True)
        if subprocess.call([sys.executable, "-m", f"benchmarks.{name}", *sys.argv[1:]]):
            failed.append(name)
    sys.exit(f"Did not finish: {', '.join(failed)}" if failed else None)
