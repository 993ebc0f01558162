import json
from types import SimpleNamespace

import pytest

from processors.lifecycle.decide import due_of
from processors.table.row_store import RowStore
from schemas.internal import Claim, Release, Verdict, WorkerLost
from schemas.stored.rows import POLICY_KEY, dump_policy, dump_row, load_row
from tests.lifecycle.story import NOON, PICTURE, Story, millis, names

SOURCE = "s3://media/a.mp4"


def claim(story, token="first", at=0, **more):
    fields = {"attempt": story.row.attempt, "token": token, "lease_seconds": 12} | more
    return story.internal(Claim, at, **fields)


def queued(workflow="landing_page"):
    story = Story({"workflows": {"landing_page": {"stall_seconds": 999}}})
    story.upload(workflow, source=SOURCE)
    return story


def held():
    claim(story := queued())
    return story


def watch(story, until):
    """A table that is well: each timer fires when it is due."""
    emitted = []
    while (due := due_of(story.row, story.catalog)) <= millis(until):
        emitted += story.until((due - NOON) / 1000)
    return names(emitted)


def test_the_first_claim_holds_the_lease_until_it_is_released():
    story = held()
    claim(story, "second")
    claim(story, "second", replaces="first")
    story.internal(Release, token="second")
    story.internal(WorkerLost, attempt=1, token="second")
    assert story.row.lease.holder == "first"
    story.internal(Release, token="first")
    claim(story, "first", replaces="first")
    assert story.row.lease is None, "a heartbeat took a lease"
    claim(story, "second")
    assert (story.row.lease.holder, story.row.attempt) == ("second", 1)


def test_silence_costs_an_attempt_until_none_is_left():
    story = held()
    assert watch(story, 11.999) == []
    assert watch(story, 12) == ["start"]
    assert names(story.status("succeeded", at=13, attempt=1)) == ["stale"]
    claim(story, "first", at=13, attempt=1)
    assert watch(story, 40) == []
    claim(story, "second", at=40)
    assert watch(story, 52) == ["start"]
    claim(story, "third", at=52)
    assert watch(story, 64) == ["failed"]
    assert (story.row.code, story.row.lease) == ("worker_lost", None)


@pytest.mark.parametrize("by_status", [False, True])
def test_a_heartbeat_or_a_status_renews_the_lease(by_status):
    story = held()
    for at in range(11, 100, 11):
        assert watch(story, at) == []
        story.status("running", at) if by_status else claim(story, at=at, replaces="first")
    assert (story.row.attempt, story.row.heard_at) == (1, millis(99))
    assert watch(story, 111) == ["start"]


@pytest.mark.parametrize(("begins", "ends"), [(1, 11.9), (3, 60), (7, 11), (11.9, 30)])
def test_after_an_outage_of_ours_the_holder_has_a_whole_lease(begins, ends):
    story = held()
    watch(story, begins)
    assert story.until(ends) == []
    assert watch(story, ends + 11.999) == []
    assert watch(story, ends + 12) == ["start"]


def lag(story, lags):
    """A table that is behind. Gives the time at which it had fired each timer once."""
    for seconds in lags:
        now = (due_of(story.row, story.catalog) - NOON) / 1000 + seconds
        story.until(now - seconds, read_at=now)
    return now


@pytest.mark.parametrize("lags", [(4, 4, 4, 4), (3, 6, 2.5, 5), (2.1, 1.9, 2.1, 1.9), (20,) * 4])
def test_a_table_that_stays_behind_still_ends_a_dead_holders_lease(lags):
    story = held()
    lag(story, lags[:-1])
    assert story.row.attempt == 1
    lag(story, lags[-1:])
    assert (story.row.attempt, story.row.lease) == (2, None)


def test_an_outage_behind_a_slow_table_still_leaves_the_holder_a_whole_lease():
    story = held()
    ends = lag(story, (4, 4, 4, 30))
    assert watch(story, ends + 11.999) == []
    assert watch(story, ends + 12) == ["start"]


def test_a_long_outage_does_not_hide_the_next_once_the_holder_is_heard():
    story = held()
    claim(story, at=lag(story, [40]), replaces="first")
    ends = lag(story, (0, 0, 20))
    assert watch(story, ends + 11.999) == []


def test_a_lease_runs_from_when_its_claim_is_read():
    story = queued()
    story.event(Claim(job_id="job", attempt=1, token="first"), at=1, read_at=50)
    assert watch(story, 61) == []


def test_the_holder_keeps_its_lease_at_the_gate_where_losing_it_costs_nothing():
    story = held()
    story.status("succeeded", outputs=PICTURE)
    claim(story, "second", gate=True)
    assert story.row.lease.holder == "first"
    assert watch(story, 13) == []
    claim(story, "too-late", at=14)
    claim(story, "second", at=14, gate=True)
    assert (story.row.lease.holder, story.row.attempt) == ("second", 1)
    story.internal(Verdict, at=15, attempt=1, outputs=PICTURE)
    assert (story.row.state, story.row.lease) == ("succeeded", None)


def test_a_providers_claim_never_expires_and_its_check_is_leased():
    story = queued("paid")
    claim(story)
    assert watch(story, 500) == []
    story.status("succeeded", at=500, outputs=PICTURE)
    claim(story, "gate", at=500, gate=True)
    assert story.row.lease.holder == "gate"
    assert watch(story, 550) == []
    assert (story.row.lease, story.row.claim, story.row.attempt) == (None, "first", 1)


def test_a_job_that_nobody_holds_needs_no_answer_to_its_cancel():
    story = queued()
    assert watch(story, 120) == ["deadline_expired", "cancelled", "cancel"]
    assert story.row.cancellation.state == "confirmed"
    assert story.row.never_got_a_worker


@pytest.mark.parametrize("how", ["answers", "releases", "is gone"])
def test_the_cancel_of_a_held_job_waits_for_its_holder(how):
    story = held()
    story.cancel()
    claim(story, at=5, replaces="first")
    watch(story, 16)
    assert story.row.cancellation.state == "requested"
    if how == "answers":
        story.status("cancelled", at=16)
    elif how == "releases":
        story.internal(Release, at=16, token="first")
    else:
        watch(story, 17)
    assert (story.row.cancellation.state, story.row.lease) == ("confirmed", None)


@pytest.mark.parametrize("cancelled", [False, True])
def test_what_a_worker_of_the_first_release_left_goes_on(cancelled):
    story = held()
    if cancelled:
        story.cancel()
    old = json.loads(dump_row(story.row))
    del old["lease"], old["heard_at"]
    old |= {} if cancelled else {"claim": "old", "claimed_at": NOON}
    policy, rows = story.row.policy, RowStore(story.catalog, 0)
    rows.restore(POLICY_KEY + policy.id, SimpleNamespace(value=dump_policy(policy)))
    headers = [("live", b"0  0"), ("work", b"local")]
    value = json.dumps(old, separators=(",", ":")).encode()
    rows.restore("job", SimpleNamespace(value=value, headers=headers))
    assert rows.timers.pop(millis(30)) == "job"
    story.row = rows.get("job")
    story.until(30)
    assert "start" not in watch(story, 41.999)
    watch(story, 42)
    if cancelled:
        assert story.row.cancellation.state == "confirmed"
    else:
        assert (story.row.attempt, story.row.claim, story.row.lease) == (2, None, None)


def test_a_result_that_a_worker_of_the_first_release_left_at_the_gate_is_free_to_check():
    story = held()
    story.status("succeeded", outputs=PICTURE)
    old = json.loads(dump_row(story.row)) | {"claim": "old", "claimed_at": NOON}
    del old["lease"], old["heard_at"]
    policy = story.row.policy
    story.row = load_row(json.dumps(old, separators=(",", ":")).encode(), {policy.id: policy})
    assert (story.row.lease, story.row.claim) == (None, None)
    claim(story, "new", gate=True)
    assert story.row.lease.holder == "new"
