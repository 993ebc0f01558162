"""The measures that set the table against a peer."""

from collections import defaultdict

from benchmarks.table import speed
from benchmarks.table.bench import Bench
from benchmarks.table.brokers import one_broker, three_brokers
from benchmarks.table.dbos_rates import dbos_rates
from benchmarks.table.driver import driving
from benchmarks.table.engines import FULL_STREAMS, MINIMAL_STREAMS, ONETAKE, QUICKEST, QUIX
from benchmarks.table.latencies import latencies
from benchmarks.table.report import figure, percentile, ratio, verdict

_RUN_SECONDS = 8
_JAVA_WARM_UP_SECONDS = 20
"""Java takes thousands of transactions to compile its code for them, in a broker or a peer."""


async def throughput(bench: Bench) -> None:
    jobs, drains = bench.scaled(100_000), defaultdict(list)
    async with driving(bench.broker) as driver:
        await speed.drain(driver, ONETAKE, jobs // 5)  # Warms the broker.
    for engine in (ONETAKE, QUIX, MINIMAL_STREAMS, FULL_STREAMS) * bench.runs:
        async with driving(bench.broker, one_topic=engine.one_topic) as driver:
            drains[engine].append(await speed.drain(driver, engine, jobs))
    whole, warm = {}, {}
    for engine, runs in drains.items():
        whole[engine] = figure(engine.name, [run.whole for run in runs], "events/s")
        warm[engine] = figure("  its second half", [run.second_half for run in runs], "events/s")
    for peer, least in ((QUIX, 2.2), (MINIMAL_STREAMS, 0.6)):
        verdict(f"Against {peer.name}", whole[ONETAKE] / whole[peer], least=least)
    ratio(f"Against {FULL_STREAMS.name}", whole[ONETAKE] / whole[FULL_STREAMS])
    for peer in (QUIX, MINIMAL_STREAMS, FULL_STREAMS):
        ratio(f"Second half, against {peer.name}", warm[ONETAKE] / warm[peer])


async def latency(bench: Bench) -> None:
    with one_broker(for_latency=True) as broker:
        await _compare_latencies(bench, broker)


async def replicated(bench: Bench) -> None:
    with three_brokers() as brokers:
        await _compare_latencies(bench, brokers)


async def _compare_latencies(bench: Bench, brokers: str) -> None:
    seconds, found = max(2, _RUN_SECONDS * bench.size), {}
    for engine in (ONETAKE, *QUICKEST):
        # Ours goes first, and warms the brokers.
        is_cold = engine.is_java or engine is ONETAKE
        warm_up = max(1, _JAVA_WARM_UP_SECONDS * bench.size) if is_cold else 1
        runs = await latencies(brokers, engine, warm_up, [seconds] * bench.runs)
        found[engine] = [
            figure(f"{engine.name}, p{share}", [percentile(run, share) for run in runs], "ms")
            for share in (50, 99)
        ]
    ours = found.pop(ONETAKE)
    verdict("Median against the best peer's", ours[0] / min(p[0] for p in found.values()), most=0.5)
    verdict("p99 against the best peer's", ours[1] / min(p[1] for p in found.values()), most=1)


async def durable(bench: Bench) -> None:
    theirs, jobs = dbos_rates(bench.scaled(1000), bench.runs), bench.scaled(30_000)
    with one_broker(sync_to_disk=True) as broker:
        async with driving(broker) as driver:
            driver.deployment.start("table")
            await speed.live_rate(driver, "warm", jobs)
            ours = [await speed.live_rate(driver, f"run{n}", jobs) for n in range(bench.runs)]
    ratio("Against DBOS", figure("onetake", ours, "jobs/s") / figure("DBOS", theirs, "jobs/s"))
