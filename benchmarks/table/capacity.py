"""The measures of the table alone: with many rows, with followers, and when a process is lost."""

import signal
from collections import defaultdict
from functools import partial

from benchmarks.table import scale, speed, takeovers
from benchmarks.table.bench import OPEN, Bench
from benchmarks.table.driver import driving
from benchmarks.table.engines import ONETAKE
from benchmarks.table.followers import follower_seconds
from benchmarks.table.progress import ProgressReports
from benchmarks.table.report import figure, percentile, verdict
from benchmarks.workload import EVENTS_PER_JOB


async def deadlines(bench: Bench) -> None:
    async with driving(bench.broker) as driver:
        driver.deployment.start("table")
        armed, p99 = 0, []
        for wanted in (bench.scaled(1000), bench.scaled(100_000)):
            await scale.open_jobs(driver, f"armed{wanted}", wanted - armed)
            armed = wanted
            runs = [await scale.lateness(driver, f"due{armed}-{n}", 500) for n in range(bench.runs)]
            p99.append(
                figure(f"p99 lateness, {armed:,} armed", [percentile(r, 99) for r in runs], "ms")
            )
    verdict("Many armed against few", p99[1] / p99[0], most=2)
    verdict("p99 lateness in ms", p99[1], most=250)


async def memory(bench: Bench) -> None:
    """Over enough jobs that the process's buffers, which vary by some megabytes, hardly count."""
    jobs, rounds = bench.scaled(100_000), 4
    async with driving(bench.broker) as driver:
        table = driver.deployment.start("table")
        await speed.live_rate(driver, "warm", jobs)
        warm = scale.resident_bytes(table)
        for number in range(rounds):
            await speed.live_rate(driver, f"ended{number}", jobs)
        with_ended = scale.resident_bytes(table)
        await scale.open_jobs(driver, OPEN, rounds * jobs)
        with_open = scale.resident_bytes(table)
    ended = figure("An ended job", [(with_ended - warm) / (rounds * jobs)], "bytes")
    still_open = figure("An open job", [(with_open - with_ended) / (rounds * jobs)], "bytes")
    verdict("An ended job against an open one", ended / still_open, most=0.25)


async def followers(bench: Bench) -> None:
    jobs, rates = bench.scaled(60_000), defaultdict(list)
    for _ in range(bench.runs):
        async with driving(bench.broker) as driver:
            rates["table"].append((await speed.drain(driver, ONETAKE, jobs)).whole)
            driver.deployment.stop("table")
            for role, seconds in (await follower_seconds(driver, jobs)).items():
                rates[role].append(jobs * EVENTS_PER_JOB / seconds)
    table = figure("table", rates.pop("table"), "events/s")
    for role, runs in rates.items():
        rate = figure(f"{role}, in the table's input events", runs, "events/s")
        verdict(f"{role} against the table", rate / table, least=0.5)


async def rows(bench: Bench) -> None:
    """The two tables take turns, so that the broker's compaction slows both."""
    crowded, few, events = await bench.crowded(), bench.scaled(10_000), bench.scaled(200_000)
    (table,) = crowded.deployment.running("table")
    sizes = [scale.resident_bytes(table)]
    async with driving(bench.broker) as roomy:
        roomy.deployment.start("table")
        await scale.open_jobs(roomy, OPEN, few, running=True)
        rates = {
            ProgressReports(roomy, OPEN, few): [],
            ProgressReports(crowded, OPEN, bench.many): [],
        }
        for reports in rates:
            await reports.rate(events // 10)
        for reports in [*rates] * bench.runs:
            rates[reports].append(await reports.rate(events))
            sizes.append(scale.resident_bytes(table))
    among_few, among_many = (
        figure(f"Random ones of {reports.jobs:,} open", runs, "events/s")
        for reports, runs in rates.items()
    )
    verdict("Many open against few", among_many / among_few, least=0.7)
    verdict(f"Gigabytes with {bench.many:,} open", max(sizes) / 1e9, most=1.5)


async def restore(bench: Bench) -> None:
    driver, bare, restores = await bench.crowded(), [], []
    for _ in range(bench.runs):
        bare.append(await scale.bare_read_seconds(driver))
        restores.append(await scale.restore_seconds(driver, bench.many))
    ratio = figure("Restore", restores, "s") / figure("Bare read of the state topic", bare, "s")
    verdict("Restore against a bare read", ratio, most=3)


async def takeover(bench: Bench) -> None:
    driver, joins = await bench.crowded(), []
    after_kill = driver.kafka.session_timeout_seconds + 2
    for how, most in ((signal.SIGKILL, after_kill), (signal.SIGTERM, 3)):
        runs = []
        for n in range(bench.runs):
            joins.append(await takeovers.longest_wait(driver, f"join{how}-{n}", takeovers.join))
            runs.append(
                await takeovers.longest_wait(driver, f"{how}-{n}", partial(takeovers.end, how))
            )
        verdict(f"Takeover after {how.name}", figure(how.name, runs, "s"), most=most)
    figure("A process joins", joins, "s")
