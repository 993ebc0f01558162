"""`python -m benchmarks.table [MEASURE ...]`. Prints each figure beside its target."""

import argparse
import contextlib
import gc
import time

import uvloop

from benchmarks.harness import silence_retries
from benchmarks.table import capacity, comparisons, sizes
from benchmarks.table.bench import Bench

MEASURES = {
    each.__name__: each
    for each in (
        comparisons.throughput,
        comparisons.latency,
        comparisons.replicated,
        comparisons.durable,
        capacity.deadlines,
        capacity.memory,
        capacity.followers,
        sizes.size,
        # These share one filled table. They run in this order, since a takeover adds jobs to it.
        capacity.rows,
        capacity.restore,
        capacity.takeover,
    )
}


async def run(names: list[str], size: float, runs: int) -> None:
    async with contextlib.AsyncExitStack() as running:
        bench = Bench(size, runs, running)
        for name in filter(names.__contains__, MEASURES):
            print(f"\n{name}", flush=True)
            began = time.monotonic()
            await MEASURES[name](bench)
            print(f"{name} took {time.monotonic() - began:.0f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measures", nargs="*", help=", ".join(MEASURES))
    parser.add_argument("--size", type=float, default=1, help="a fraction of the full size")
    parser.add_argument("--quick", dest="size", action="store_const", const=0.1, help="--size 0.1")
    parser.add_argument("--runs", type=int, default=3, help="for each median")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.measures if name not in MEASURES]:
        parser.error(f"no such measure: {', '.join(unknown)}. Choose from {', '.join(MEASURES)}.")
    gc.set_threshold(200_000)
    silence_retries()
    uvloop.run(run(arguments.measures or list(MEASURES), arguments.size, arguments.runs))


if __name__ == "__main__":
    main()
