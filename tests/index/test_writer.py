"""What the index makes of records, on SQLite and on PostgreSQL."""

import itertools
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from processors.index import listing, tables
from processors.index.database import database_url, open_database
from processors.index.migrate import migrate
from processors.index.reader import Index, IndexUnavailable
from processors.index.writer import REJECTIONS_PER_JOB, StalePosition, Writer
from schemas.emissions import Rejection
from schemas.library import AssetRow
from schemas.queries import JobFilter
from schemas.settings.root import Settings
from schemas.stored.job import EarlyEvents
from schemas.stored.rows import DELETED_ROW, dump_row
from schemas.topics import Topic
from streams.errors import SetupError
from streams.reading.follower import Batch, Bounds, Partition
from tests.index.records import POLICY_ENTRIES, as_records, asset_entry, job_entry

STATE = Partition(Topic.STATE, 0)


class Rig:
    """An index of one partition, fed by hand."""

    def __init__(self, settings):
        self.engine = open_database(database_url(settings), writer=True)
        self.writer = Writer(self.engine, settings)
        self.index = Index(settings, partitions=1)
        self.positions = Counter()

    def resume(self, end=10**6, topic_id=None):
        every = {Partition(topic, 0): Bounds(0, end, topic_id) for topic in tables.TOPICS}
        return self.writer.resume(every)

    def feed(self, *entries, topic=Topic.STATE, caught_up=True):
        start = self.positions[topic]
        records = as_records(entries, start)
        self.writer.write(
            Batch(Partition(topic, 0), records, start, start + len(records), caught_up)
        )
        self.positions[topic] += len(records)

    def age(self, millis):
        with self.engine.begin() as connection:
            older = tables.positions.c.current_at - millis
            connection.execute(tables.positions.update().values(current_at=older))

    async def ids(self, limit=100, after=None, **wanted):
        found = await self.index.jobs(JobFilter(**wanted), limit, after)
        return [each.job.job_id for each in found]


@pytest.fixture
def rig(tmp_path, index_config):
    rig = Rig(Settings(data_dir=tmp_path, index=index_config))
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(migrate, [rig.engine] * 3))
    rig.resume()
    rig.feed(*POLICY_ENTRIES, caught_up=False)
    yield rig
    rig.index.close()
    rig.engine.dispose()


def test_the_migrations_make_the_tables_and_a_later_releases_are_refused(rig):
    with rig.engine.begin() as connection:
        options = {"version_table": "onetake_version"}
        options["include_name"] = lambda name, *_: "_trigrams" not in (name or "")
        context = MigrationContext.configure(connection, opts=options)
        assert compare_metadata(context, tables.metadata) == []
        connection.execute(sa.text("UPDATE onetake_version SET version_num = 'later'"))
    with pytest.raises(SetupError, match="Delete it"):
        migrate(rig.engine)


async def test_the_last_record_stands_and_nothing_else_stops_a_batch(rig):
    rig.feed(job_entry("kept"), job_entry("dropped"))
    rig.feed(
        job_entry("kept", "running"),
        ("/checkpoint", b"{}"),
        ("early", dump_row(EarlyEvents(1, "early", "early", ()))),
        ("garbled", b"\xff"),
        ("nul\0", b"{}"),
        ("lost-terms", job_entry("lost-terms")[1].replace(b'"terms":"', b'"terms":"x')),
        ("dropped", None),
        job_entry("kept", "failed"),
    )
    assert await rig.ids() == await rig.ids(state=["failed"]) == ["kept"]
    assert (await rig.index.job("kept")).revision == rig.positions[Topic.STATE] - 1


async def test_a_writer_that_has_been_overtaken_writes_nothing(rig):
    behind = rig.positions[Topic.STATE]
    rig.feed(job_entry("a"), job_entry("a", "succeeded"))
    with pytest.raises(StalePosition):
        rig.writer.write(
            Batch(STATE, as_records([job_entry("a")], behind), behind, behind + 1, True)
        )
    assert (await rig.index.job("a")).job.state == "succeeded"
    assert rig.resume()[STATE] == behind + 2


async def test_a_position_learns_its_topics_id_and_is_dropped_with_that_topic(rig):
    rig.feed(job_entry("a"))
    assert rig.resume(topic_id="first")[STATE] == rig.positions[Topic.STATE] > 0
    assert rig.resume(topic_id="first")[STATE] == rig.positions[Topic.STATE]
    assert rig.resume(topic_id="second")[STATE] == 0


async def test_nothing_is_said_during_a_rebuild_and_absence_only_when_up_to_date(rig):
    rig.feed(job_entry("a"), caught_up=False)
    for question in (rig.index.job("a"), rig.index.job("b"), rig.ids(), rig.index.token_chain("t")):
        with pytest.raises(IndexUnavailable):
            await question
    rig.feed()
    rig.feed(topic=Topic.ACCESS)
    assert (await rig.index.job("b"), await rig.index.token_chain("t")) == (None, [None])

    rig.age(120_000)
    assert await rig.index.job("a")
    for question in (rig.index.job("b"), rig.index.token_chain("t")):
        with pytest.raises(IndexUnavailable):
            await question


@pytest.mark.parametrize("days", [-40, 40])
async def test_a_wrong_clock_makes_the_index_neither_stale_nor_current(rig, monkeypatch, days):
    wrong = time.time() + days * 86_400
    with monkeypatch.context() as writer:
        writer.setattr(time, "time", lambda: wrong)
        rig.feed(topic=Topic.ACCESS)
    assert await rig.index.token_chain("t") == [None]
    rig.feed()
    monkeypatch.setattr(time, "time", lambda: wrong)
    assert await rig.index.token_chain("t") == [None]
    assert rig.resume()[STATE] == rig.positions[Topic.STATE]

    rig.age(120_000)
    with pytest.raises(IndexUnavailable):
        await rig.index.token_chain("t")


@pytest.mark.parametrize("cause", ["a shorter log", "a long absence"])
async def test_an_index_that_may_not_match_the_log_starts_again(rig, cause):
    rig.feed(job_entry("a"))
    rig.age(2 * 86_400_000 if cause == "a long absence" else 0)
    assert rig.resume(end=1 if cause == "a shorter log" else 10)[STATE] == 0
    rig.positions.clear()
    rig.feed()
    assert await rig.ids() == []


async def test_pages_hold_exactly_the_jobs_that_match(rig):
    choose = random.Random(1).choice
    choices = {
        "account": ["ann", "bob", None],
        "workflow": ["landing_page", "listing_video"],
        "code": ["x", None],
        "asset": ["é ' %", None],
        "overdue": [True, False],
    }
    jobs = [
        {"job_id": f"j{n:03}", "at": n // 7, "state": choose(["queued", "running", "failed"])}
        | {name: choose(values) for name, values in choices.items()}
        for n in range(120)
    ]
    rig.feed(*(job_entry(**job) for job in jobs))
    by_id = {job["job_id"]: job for job in reversed(jobs)}
    for names in [(), *itertools.combinations(choices, 1), *itertools.combinations(choices, 2)]:
        wanted = {name: choices[name][0] for name in names}
        states = choose([[], ["queued"], ["running", "failed"]])
        expected = [
            job_id
            for job_id, job in by_id.items()
            if wanted.items() <= job.items() and job["state"] in (states or job["state"])
        ]
        found, after = [], None
        while page := await rig.ids(9, after, state=states, **wanted):
            found, after = found + page, (by_id[page[-1]]["at"], page[-1])
        assert found == expected
        assert await rig.index.count(JobFilter(state=states, **wanted)) == len(expected)


@pytest.mark.parametrize("index_config", [{}])
@pytest.mark.parametrize(
    ("wanted", "index"),
    [
        ({}, "age"),
        ({"state": ["queued", "running"], "workflow": "w"}, "state"),
        ({"account": "a", "state": ["failed"]}, "account_state"),
        ({"account": "a", "asset": "b"}, "asset"),
        ({"stalled": True, "workflow": "w"}, "stalled"),
        ({"unconfirmed": True, "account": "a"}, "unconfirmed"),
        ({"code": "c", "newer_than": 5}, "code"),
    ],
)
def test_sqlite_reads_a_page_from_the_right_index(rig, wanted, index):
    query = listing.page_query(JobFilter(**wanted), 50, (5, "j"))
    text = query.compile(rig.engine, compile_kwargs={"literal_binds": True})
    with rig.engine.begin() as connection:
        plan = [row[3] for row in connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {text}")]
    on_jobs = [step for step in plan if " jobs " in f"{step} " and "job_id=?" not in step]
    assert on_jobs
    assert all(step.startswith("SEARCH") and f"INDEX jobs_by_{index} " in step for step in on_jobs)


def rejection(job_id, n=0):
    made = Rejection(reason="stale", job_id=job_id, topic="t", partition=0, offset=n, detail="")
    return "", made.model_dump_json().encode()


@pytest.mark.parametrize("index_config", [{}])
@pytest.mark.parametrize(
    ("topic", "entry"),
    [
        (Topic.STATE, job_entry),
        (Topic.STATE, lambda name: (name, DELETED_ROW)),
        (Topic.REJECTIONS, rejection),
        (Topic.LIBRARY, partial(asset_entry, "ann")),
    ],
)
def test_a_write_takes_sqlite_no_more_steps_among_many_rows(rig, topic, entry):
    def steps_to_write(name):
        steps.clear()
        rig.feed(entry(name), (entry(f"{name}-gone")[0], None), topic=topic)
        return len(steps)

    steps = []
    rig.feed(entry("first"), topic=topic)
    with rig.engine.connect() as connection:
        connection.connection.set_progress_handler(lambda: steps.append(1), 1)
    among_few = steps_to_write("second")
    rig.feed(*(entry(f"many-{n}") for n in range(1000)), topic=topic)
    assert 0 < steps_to_write("last") < 2 * among_few


async def test_a_job_keeps_only_its_latest_rejections(rig):
    rig.feed(rejection("quiet", 0), rejection(None, 0), topic=Topic.REJECTIONS)
    for start in (0, 25):
        rig.feed(*(rejection("noisy", start + n) for n in range(25)), topic=Topic.REJECTIONS)
    kept = [each.offset for _, each in await rig.index.rejections("noisy")]
    assert kept == list(range(50 - REJECTIONS_PER_JOB, 50))
    assert len(await rig.index.rejections("quiet")) == 1


async def test_assets_are_kept_by_account_and_name(rig):
    rows = [AssetRow(account=a, asset=b, slots={}) for a in ("ann", "bob") for b in ("x/1", "y")]
    entries = [(f"{row.account}/{row.asset}", row.model_dump_json().encode()) for row in rows]
    rig.feed(("/checkpoint", b"{}"), *entries, topic=Topic.LIBRARY)
    assert await rig.index.assets(None, 2, after=("ann", "x/1")) == rows[1:3]
    assert await rig.index.assets("bob", 10) == rows[2:]
    assert await rig.index.assets_by_name("ann", ["x/1", "z"]) == {"x/1": rows[0]}
