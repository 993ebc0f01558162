"""Workers against the lifecycle's rules, with no broker between them."""

import asyncio
from collections import Counter
from types import SimpleNamespace

import prometheus_client
import pytest

from processors.executor.running_limits import RunningLimits
from processors.storage import open_storage
from processors.worker import executor
from processors.worker.attempt import seconds_between_reports
from processors.worker.context import WorkerContext
from processors.worker.executor import Worker
from processors.worker.lanes import Lanes
from processors.worker.messages import Outcome
from processors.worker.scheduler import Scheduler
from schemas.backoff import Backoff
from schemas.events import Output
from schemas.internal import Claim
from schemas.settings.root import Settings
from schemas.stored.rows import work_for
from tests.lifecycle.story import DEFAULT_CATALOG, PICTURE, Story, catalog, millis
from tests.support import async_wait_for


class Rig:
    """Workers with one slot in each lane. The first renders and checks raise."""

    def __init__(self, folder, *, workers=1, renders=0, checks=0, config=None):
        self._config = config
        self.faults = Counter(renders=renders, checks=checks)
        self.runs, self.records, self.yielded = Counter(), [], []
        self.may_finish = asyncio.Event()
        self.may_finish.set()
        self.stories, self._followed = {}, set()
        self._storage = open_storage(Settings(data_dir=folder))
        self.workers = [self._new_worker() for _ in range(workers)]

    def _new_worker(self):
        seconds = prometheus_client.Counter("slots", "", ["lane", "result"], registry=None)
        rules = catalog(self._config) if self._config else DEFAULT_CATALOG
        limits = RunningLimits(rules, lambda: asyncio.sleep(0))
        scheduler = Scheduler(Lanes(1), rules, limits, lambda: millis(1), seconds)
        children = SimpleNamespace(run=self._run_child)
        context = WorkerContext(12, self._storage, children, scheduler, None)
        return Worker(SimpleNamespace(publish=self.publish), context)

    def upload(self, job_id="job", workflow="landing_page", **more):
        self.stories[job_id] = story = Story(self._config, job_id)
        story.upload(workflow, source="s3://media/a.mp4", **more)
        self.show(job_id)
        return story

    def show(self, job_id):
        row = self.stories[job_id].row
        for worker in self.workers:
            if work_for(row):
                worker.follow(row)
            elif job_id in self._followed:
                worker.forget(job_id)
        (self._followed.add if work_for(row) else self._followed.discard)(job_id)

    async def publish(self, _topic, job_id, record, **_):
        self.records.append(record)
        asyncio.get_running_loop().call_soon(self._apply, job_id, record)
        await asyncio.sleep(0)
        return millis(1)

    def _apply(self, job_id, record):
        story = self.stories[job_id]
        before = story.row
        story.event(record, at=1)
        if story.row is not before:
            self.show(job_id)

    async def _run_child(self, request, *_):
        kind = "checks" if request.job.awaits_gate else "renders"
        self.runs[kind] += 1
        if request.yields_cpu:
            self.yielded.append((kind, request.job.job_id))
        if self.faults[kind]:
            self.faults[kind] -= 1
            raise RuntimeError
        await self.may_finish.wait()
        return Outcome((Output(**PICTURE[0]),))

    async def finish(self):
        self.may_finish.set()
        await async_wait_for(lambda: all(each.row.ended for each in self.stories.values()))
        for worker in self.workers:
            await worker.stop(60)


@pytest.mark.parametrize("kind", ["renders", "checks"])
async def test_a_task_that_raises_starts_again_after_growing_waits(tmp_path, monkeypatch, kind):
    retries = []
    monkeypatch.setattr(executor, "_RETRY", SimpleNamespace(wait=lambda n: retries.append(n) or 0))
    rig = Rig(tmp_path, **{kind: 6})
    story = rig.upload()
    await rig.finish()
    assert (story.row.state, story.row.attempt) == ("succeeded", 1)
    assert retries == list(range(6))


async def test_a_job_that_one_worker_gave_back_goes_to_another_at_once(tmp_path, monkeypatch):
    monkeypatch.setattr(executor, "_RETRY", Backoff(3600, 3600))
    rig = Rig(tmp_path, workers=2, renders=1)
    story = rig.upload()
    await rig.finish()
    assert (story.row.state, story.row.attempt) == ("succeeded", 1)


async def test_workers_share_renders_and_checks_and_do_none_twice(tmp_path):
    rig = Rig(tmp_path, workers=3)
    rig.may_finish.clear()
    for number in range(12):
        rig.upload(f"ours-{number}")
        rig.upload(f"theirs-{number}", "gated").status("succeeded", outputs=PICTURE)
        rig.show(f"theirs-{number}")
    await async_wait_for(lambda: rig.runs == {"renders": 3, "checks": 3})
    await rig.finish()
    assert {story.ending for story in rig.stories.values()} == {("succeeded", None)}
    assert rig.runs == {"renders": 12, "checks": 24}


async def test_the_renders_of_a_flood_and_of_videos_yield_the_cpu_to_a_quiet_account(tmp_path):
    rig = Rig(tmp_path)
    for number in range(12):
        rig.upload(f"flood-{number}", account="flood")
    rig.upload("quiet", account="quiet")
    rig.upload("video", "listing_video", account="quiet")
    await rig.finish()
    assert sorted(rig.yielded) == [("renders", name) for name in ("flood-0", "flood-1", "video")]


@pytest.mark.parametrize(
    ("elapsed", "stall", "pause"), [(1, 60, 0.5), (10, 60, 2), (3600, 60, 3), (3600, 4, 1)]
)
def test_long_work_reports_less_often_but_before_it_would_stall(elapsed, stall, pause):
    story = Story({"workflows": {"landing_page": {"stall_seconds": stall}}})
    story.upload("landing_page", source="s3://media/a.mp4")
    assert seconds_between_reports(story.row, elapsed) == pause


async def test_a_job_on_an_idle_worker_takes_one_claim_for_its_render_and_its_check(tmp_path):
    rig = Rig(tmp_path)
    rig.upload()
    await rig.finish()
    kinds = [type(record).__name__ for record in rig.records]
    assert kinds == ["Claim", "Status", "Status", "Verdict"]


async def test_a_job_that_is_never_served_costs_no_task_and_no_record(tmp_path):
    rig = Rig(tmp_path)
    rig.may_finish.clear()
    rig.upload("served")
    await async_wait_for(lambda: rig.runs["renders"])
    tasks, story = asyncio.all_tasks(), rig.upload("unserved")
    await asyncio.sleep(0)
    story.until(120)
    rig.show("unserved")
    assert asyncio.all_tasks() <= tasks
    await rig.finish()
    assert story.row.cancellation.state == "confirmed"
    assert {record.job_id for record in rig.records} == {"served"}


@pytest.mark.parametrize("finishes", [True, False])
async def test_a_worker_that_stops_takes_nothing_new_and_costs_no_attempt(tmp_path, finishes):
    rig = Rig(tmp_path)
    rig.may_finish.clear()
    running, waiting = rig.upload("running"), rig.upload("waiting")
    await async_wait_for(lambda: rig.runs["renders"])
    stopping = asyncio.create_task(rig.workers[0].stop(60 if finishes else 0.01))
    if finishes:
        await asyncio.sleep(0)
        rig.may_finish.set()
    await stopping
    assert (running.row.ended, running.row.attempt, running.row.lease) == (finishes, 1, None)
    assert waiting.row.heard_at is None


async def test_a_lease_that_is_granted_after_we_gave_up_on_it_is_released(tmp_path):
    rig = Rig(tmp_path)
    await rig.workers[0].stop(0)
    story = rig.upload()
    story.internal(Claim, attempt=1, token=rig.workers[0]._context.new_token())
    rig.show("job")
    await async_wait_for(lambda: story.row.lease is None)
    assert story.row.attempt == 1


async def test_max_running_holds_over_workers_that_choose_different_jobs(tmp_path):
    limited = {"max_running": 1, "heartbeat_seconds": 40}
    rig = Rig(tmp_path, workers=3, config={"workflows": {"landing_page": limited}})
    rig.may_finish.clear()
    for worker in rig.workers:
        worker._context.scheduler._lanes.named["pictures"].rivals = 63
    stories = [rig.upload(f"job-{number}") for number in range(4)]

    def leases():
        return [story.row.lease for story in stories if story.row.lease]

    async def keep_admitting():
        while True:
            await asyncio.sleep(0.02)
            for worker in rig.workers:
                worker._context.scheduler.admit_soon()

    admitting = asyncio.create_task(keep_admitting())
    await async_wait_for(lambda: rig.runs["renders"] and len(leases()) == 1)
    assert (rig.runs["renders"], leases()[0].millis) == (1, 40_000)
    await rig.finish()
    admitting.cancel()
    assert {(story.row.state, story.row.attempt) for story in stories} == {("succeeded", 1)}
