import asyncio
from datetime import UTC, datetime

from processors.worker import lanes
from processors.worker.lanes import Lane
from schemas.off_peak import OffPeak


async def take(lane, order, name, priority="normal", account=None, window=None):
    async with lane.slot(priority, account, window):
        order.append(name)
        await asyncio.sleep(0)


async def settle():
    for _ in range(10):
        await asyncio.sleep(0)


async def test_priority_then_accounts_in_turn_then_arrival():
    lane, order = Lane(1), []
    jobs = [
        ("batch", "background", "cy"),
        *((f"ann-{n}", "normal", "ann") for n in (1, 2, 3)),
        *((f"bo-{n}", "normal", "bo") for n in (1, 2)),
        ("draft", "interactive", "ann"),
    ]
    await asyncio.gather(*(take(lane, order, *job) for job in jobs))
    assert order == ["draft", "ann-1", "bo-1", "ann-2", "bo-2", "ann-3", "batch"]
    assert (lane.busy, lane.waiting) == (0, 0)


async def test_a_job_that_missed_its_window_waits_for_the_next(monkeypatch):
    def set_clock(hour):
        moment = datetime(2026, 3, 1, hour, tzinfo=UTC).timestamp()
        monkeypatch.setattr(lanes.time, "time", lambda: moment)

    lane, order = Lane(1), []
    set_clock(7)
    night = asyncio.create_task(take(lane, order, "night", "background", window=OffPeak()))
    await take(lane, order, "any time", "background")
    await settle()
    assert (order, lane.waiting) == (["any time"], 1)
    set_clock(23)
    lane.admit()
    await night
    assert order == ["any time", "night"]


async def test_a_cancel_at_any_moment_loses_no_slot():
    for turns in range(8):
        lane, order = Lane(1), []
        tasks = [asyncio.create_task(take(lane, order, name)) for name in "abc"]
        for _ in range(turns):
            await asyncio.sleep(0)
        tasks[1].cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        assert order[-1] == "c"
        assert (lane.busy, lane.waiting) == (0, 0)
