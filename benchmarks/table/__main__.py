"""`python -m benchmarks.table [--quick] [MEASURE ...]`. Prints each figure beside its target."""

import argparse
import gc
import logging
import signal
import statistics
from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import uvloop

from benchmarks.table import scale, speed, takeovers
from benchmarks.table.driver import driving
from benchmarks.table.engines import ENGINES, KAFKA_STREAMS, ONETAKE, QUIX
from benchmarks.table.followers import follower_seconds
from benchmarks.table.speed import percentile
from benchmarks.workload import EVENTS_PER_JOB
from tests.support.brokers import temporary_broker

RUNS = 3


def figure(name: str, runs: Sequence[float], unit: str) -> float:
    """Prints the median and the spread, and returns the median."""
    digits = 0 if min(runs) >= 100 else 1
    median, low, high = (f"{each(runs):,.{digits}f}" for each in (statistics.median, min, max))
    print(f"  {name:48} {median:>9} {unit} ({low} to {high})", flush=True)
    return statistics.median(runs)


def verdict(name: str, value: float, *, least: float = 0, most: float = float("inf")) -> None:
    target = f"at least {least:g}" if least else f"at most {most:g}"
    outcome = "met" if least <= value <= most else "MISSED"
    print(f"{name:50} {value:9.2f} target {target}: {outcome}", flush=True)


async def throughput(broker: str, size: float) -> None:
    jobs = round(100_000 * size)
    async with driving(broker) as driver:
        await speed.drain(driver, ONETAKE, "warms-the-broker", jobs // 5)
    rates = defaultdict(list)
    for engine in ENGINES * RUNS:
        async with driving(broker, one_topic=engine.one_topic) as driver:
            rates[engine].append(await speed.drain(driver, engine, "drain", jobs))
    median = {engine: figure(engine.name, runs, "events/s") for engine, runs in rates.items()}
    verdict("Against Quix Streams", median[ONETAKE] / median[QUIX], least=1.5)
    verdict("Against Kafka Streams", median[ONETAKE] / median[KAFKA_STREAMS], least=0.35)


async def followers(broker: str, size: float) -> None:
    jobs, rates = round(60_000 * size), defaultdict(list)
    for _ in range(RUNS):
        async with driving(broker) as driver:
            rates["table"].append(await speed.drain(driver, ONETAKE, "drain", jobs))
            driver.deployment.stop("table")
            for role, seconds in (await follower_seconds(driver, jobs)).items():
                rates[role].append(jobs * EVENTS_PER_JOB / seconds)
    table = figure("table", rates.pop("table"), "events/s")
    for role, runs in rates.items():
        rate = figure(f"{role}, in the table's input events", runs, "events/s")
        verdict(f"{role} against the table", rate / table, least=0.5)


async def takeover(broker: str, size: float) -> None:
    async with driving(broker) as driver:
        driver.deployment.start("table")
        await scale.open_jobs(driver, "open", round(100_000 * size))
        joins = []
        for how, most in ((signal.SIGKILL, 15), (signal.SIGTERM, 3)):
            runs = []
            for n in range(RUNS):
                joins.append(await takeovers.longest_wait(driver, f"join{how}-{n}", takeovers.join))
                runs.append(
                    await takeovers.longest_wait(driver, f"{how}-{n}", partial(takeovers.end, how))
                )
            verdict(f"Takeover after {how.name}", figure(how.name, runs, "s"), most=most)
        figure("A process joins", joins, "s")


async def latency(broker: str, size: float) -> None:
    # Java takes thousands of transactions to compile the broker's code for them.
    await speed.latencies(broker, ONETAKE, max(3, 10 * size), RUNS)
    found = {}
    for engine in ENGINES:
        runs = await speed.latencies(broker, engine, max(3, 10 * size), RUNS)
        found[engine] = [
            figure(f"{engine.name}, p{share}", [percentile(run, share) for run in runs], "ms")
            for share in (50, 99)
        ]
    ours = found.pop(ONETAKE)
    verdict("Median against the best peer's", ours[0] / min(p[0] for p in found.values()), most=0.5)
    verdict("p99 against the best peer's", ours[1] / min(p[1] for p in found.values()), most=1)


async def temporal(broker: str, size: float) -> None:
    theirs = speed.temporal_rates(max(50, round(300 * size)), RUNS)
    async with driving(broker) as driver:
        driver.deployment.start("table")
        ours = [await speed.live_rate(driver, f"run{n}", round(30_000 * size)) for n in range(RUNS)]
    ratio = figure("onetake", ours, "jobs/s") / figure(
        "Temporal's development server", theirs, "jobs/s"
    )
    verdict("Against Temporal", ratio, least=100)


async def deadlines(broker: str, size: float) -> None:
    async with driving(broker) as driver:
        driver.deployment.start("table")
        armed, p99 = 0, []
        for wanted in (1000, round(100_000 * size)):
            await scale.open_jobs(driver, f"armed{wanted}", wanted - armed)
            armed = wanted
            runs = [await scale.lateness(driver, f"due{armed}-{n}", 500) for n in range(RUNS)]
            p99.append(
                figure(f"p99 lateness, {armed:,} armed", [percentile(r, 99) for r in runs], "ms")
            )
    verdict("Many armed against few", p99[1] / p99[0], most=2)
    verdict("p99 lateness in ms", p99[1], most=250)


async def rows(broker: str, size: float) -> None:
    jobs, many = round(50_000 * size), round(1_000_000 * size)

    async def rates(driver: speed.Driver, name: str) -> list[float]:
        runs = [await speed.live_rate(driver, f"{name}{n}", jobs) for n in range(RUNS)]
        return [rate * EVENTS_PER_JOB for rate in runs]

    async with driving(broker) as driver:
        driver.deployment.start("table")
        await speed.live_rate(driver, "warm", jobs)
        few = figure("10,000 open", await rates(driver, "few"), "events/s")

    async with driving(broker) as driver:
        table = driver.deployment.start("table")
        await scale.open_jobs(driver, "open", many)
        peak, bare, restores = scale.resident_bytes(table), [], []
        for _ in range(RUNS):
            bare.append(await scale.bare_read_seconds(driver))
            seconds, table = await scale.restore_seconds(driver, many)
            restores.append(seconds)
        crowded = figure(f"{many:,} open", await rates(driver, "many"), "events/s")
        largest = max(peak, scale.resident_bytes(table))
    verdict("Many open against few", crowded / few, least=0.8)
    verdict(f"Gigabytes with {many:,} open", largest / 1e9, most=1.5)
    ratio = figure("Restore", restores, "s") / figure("Bare read of the state topic", bare, "s")
    verdict("Restore against a bare read", ratio, most=3)


async def memory(broker: str, size: float) -> None:
    """Over enough jobs that the process's buffers, which vary by some megabytes, hardly count."""
    jobs, rounds = round(100_000 * size), 4
    async with driving(broker) as driver:
        table = driver.deployment.start("table")
        await speed.live_rate(driver, "warm", jobs)
        warm = scale.resident_bytes(table)
        for number in range(rounds):
            await speed.live_rate(driver, f"ended{number}", jobs)
        with_ended = scale.resident_bytes(table)
        await scale.open_jobs(driver, "open", rounds * jobs)
        with_open = scale.resident_bytes(table)
    ended = figure("An ended job", [(with_ended - warm) / (rounds * jobs)], "bytes")
    still_open = figure("An open job", [(with_open - with_ended) / (rounds * jobs)], "bytes")
    verdict("An ended job against an open one", ended / still_open, most=0.25)


MEASURES = {
    each.__name__: each
    for each in (throughput, latency, temporal, deadlines, rows, memory, followers, takeover)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measures", nargs="*", help=", ".join(MEASURES))
    parser.add_argument("--quick", action="store_true", help="a tenth of the size, to try it out")
    arguments = parser.parse_args()
    gc.set_threshold(200_000)
    # New topics and lost brokers make the driver's clients retry, and say so.
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    with temporary_broker(jvm_options=("-Xms1g", "-Xmx1g", "-XX:+UseParallelGC")) as broker:
        for name in arguments.measures or MEASURES:
            print(f"\n{name}", flush=True)
            uvloop.run(MEASURES[name](broker.address, 0.1 if arguments.quick else 1))


if __name__ == "__main__":
    main()
