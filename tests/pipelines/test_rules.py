import pytest

from schemas.stored.job import DeletedJob, Settled
from tests.lifecycle.story import DAY, millis
from tests.pipelines.table import Table, pipeline

TOUR = pipeline(copy={}, poster={}, teaser={"source": "copy", "optional": True})
CHAIN = pipeline(first={}, last={"source": "first"})


def started(config=TOUR, **fields):
    table = Table(config)
    table.upload(**fields)
    return table


def changed(config, workflow, **settings):
    workflows = config["workflows"]
    return {"workflows": workflows | {workflow: workflows.get(workflow, {}) | settings}}


def notices(table, job_id="job"):
    return [each.code for each in table.row(job_id).notices]


def test_steps_start_side_by_side_and_a_later_one_reads_only_what_passed_the_gate():
    table = started(options={"teaser": {"start": 4}})
    assert table.states() == {"copy": "queued", "poster": "queued"}
    table.result(table.step("copy"), 1)
    assert "teaser" not in table.states()
    table.verdict(table.step("copy"), 2)
    first, second, third = table.read("commands")
    assert first["source"] == second["source"] == "s3://in/a.mp4"
    assert third["source"] == table.step("copy").outputs[0].location
    assert (first["options"], third["options"]) == ({}, {"start": 4})
    assert {each["trace_id"] for each in table.read("transitions")} == {table.row().trace_id}
    assert {each["parent"] for each in table.read("transitions", job_id=third["job_id"])} == {"job"}


def test_results_are_published_together_when_the_last_step_ends():
    table = started()
    for name in ("copy", "poster", "teaser"):
        assert not [each for each in table.read("publications") if each["type"] != "job_files"]
        table.succeed(table.step(name))
    [published] = table.read("publications", type="publish_pipeline")
    assert published["made"].keys() == {"copy", "poster", "teaser"}
    assert [each["to"] for each in table.read("transitions", job_id="job")] == [
        "queued",
        "running",
        "succeeded",
    ]


def test_an_upload_with_a_steps_id_conflicts_and_a_status_cannot_end_a_pipeline():
    table = started()
    table.upload(table.step("copy").job_id, workflow="work")
    table.status(table.row(), "succeeded")
    assert [each["reason"] for each in table.read("rejections")] == ["conflict", "stale"]
    assert started().step("copy").job_id != table.step("copy").job_id


def test_a_required_steps_failure_stops_the_others_and_the_cancel_waits_for_all():
    table = started(pipeline(a={}, b={}, c={}))
    table.status(table.step("a"), "failed", code="not_media")
    assert table.ending() == ("failed", "step_failed")
    assert table.read("transitions", job_id="job")[-1]["step_code"] == "not_media"
    assert table.row().notices[0].message.startswith("The step a did not succeed. This file is not")
    assert len(table.read("commands", type="cancel")) == 2
    table.status(table.step("b"), "cancelled")
    assert table.row().cancellation.state == "requested"
    table.status(table.step("c"), "cancelled")
    assert table.row().cancellation.state == "confirmed"
    assert not table.read("commands", job_id="job")


def test_a_pipelines_cancel_stands_as_the_worst_of_its_steps_and_closing_it_closes_theirs():
    table = started()
    table.cancel()
    table.status(table.step("copy"), "cancelled")
    table.until(2 * DAY)
    assert table.row().cancellation.state == "abandoned"
    table.internal("close_cancel", table.row(), closed_by="operator")
    assert table.step("poster").cancellation.state == table.row().cancellation.state == "closed"


def test_what_needs_a_failed_optional_step_is_skipped_and_the_pipeline_says_so():
    table = started(pipeline(a={}, b={"optional": True}, c={"source": "b"}))
    table.status(table.step("b"), "failed")
    table.succeed(table.step("a"))
    assert table.ending() == ("succeeded", None)
    assert notices(table) == ["optional_step_failed", "step_skipped"]
    [published] = table.read("publications", type="publish_pipeline")
    assert (list(published["made"]), published["slots"]) == (["a"], ["a", "b", "c"])


def test_a_pipeline_that_made_nothing_has_failed():
    table = started(pipeline(a={"optional": True}))
    table.status(table.step("a"), "failed")
    assert table.ending() == ("failed", "step_failed")


def test_a_step_has_its_own_time_or_what_is_left():
    table = started(pipeline(a={}, b={"workflow": "brief", "source": "a"}))
    assert table.step("a").deadline_at == millis(60)
    table.succeed(table.step("a"), 5)
    assert table.step("b").deadline_at == millis(15)
    table.until(15)
    assert table.ending() == ("failed", "step_failed")


@pytest.mark.parametrize("passed_at", [59, 60, 61])
@pytest.mark.parametrize("code", ["client_deadline", "not_media"])
def test_a_failure_counts_from_its_own_time_though_a_later_result_is_read_first(code, passed_at):
    table = started(pipeline(a={}, b={"workflow": "brief"}))
    table.result(table.step("a"), 59)
    table.verdict(table.step("a"), passed_at)
    if code == "not_media":
        table.status(table.step("b"), "failed", 5, code=code)
    table.until(62)
    assert (table.ending(), table.row().step_code) == (("failed", "step_failed"), code)
    assert table.row().entered_at == millis(min(passed_at, 60))
    assert not table.read("deadlines", type="deadline_expired", job_id="job")


def test_an_inner_steps_own_deadline_is_not_taken_for_the_outer_pipelines():
    inner = pipeline(90, a={}, b={"workflow": "brief"})
    outer = changed(inner, "outer", steps={"in": {"workflow": "flow"}}, deadline_seconds=60)
    table = started(outer, workflow="outer")
    table.succeed(table.step("a", table.step("in").job_id), 60)
    table.until(60)
    assert (table.ending(), table.row().step_code) == (("failed", "step_failed"), "client_deadline")


def test_the_deadline_ends_the_pipeline_and_cancels_every_open_step():
    table = started()
    table.until(59.999)
    assert not table.row().ended
    table.until(60)
    assert table.ending() == ("cancelled", "client_deadline")
    assert set(table.states().values()) == {"cancelled"}
    assert len(table.read("commands", type="cancel")) == 2
    assert len(table.read("deadlines", type="deadline_expired", job_id="job")) == 1


def test_an_optional_step_that_is_open_at_the_deadline_costs_only_itself():
    table = started()
    table.succeed(table.step("copy"))
    table.succeed(table.step("poster"))
    table.until(60)
    assert (table.ending(), table.states()["teaser"]) == (("succeeded", None), "cancelled")


@pytest.mark.parametrize(("at", "ending"), [(60, "succeeded"), (60.001, "cancelled")])
def test_the_last_result_decides_by_when_it_reached_kafka_and_the_gate_keeps_its_time(at, ending):
    table = started(CHAIN)
    table.succeed(table.step("first"), 1)
    table.now = 500
    table.result(table.step("last"), at)
    table.until(559)
    table.verdict(table.step("last"), 559)
    assert table.row().state == ending


def test_a_step_at_the_gate_wins_no_time_for_one_that_is_still_to_come():
    table = started(CHAIN)
    table.result(table.step("first"), 59)
    table.verdict(table.step("first"), 61)
    table.until(61)
    assert (table.ending(), list(table.states())) == (("cancelled", "client_deadline"), ["first"])


def test_a_deadline_that_is_not_enforced_is_not_enforced_on_the_steps_that_share_it():
    table = started(CHAIN)
    table.catalog = Table(changed(CHAIN, "flow", enforce_percent=0)).catalog
    table.restart()
    table.until(70)
    table.succeed(table.step("first"))
    table.succeed(table.step("last"))
    assert (table.ending(), table.row().overdue) == (("succeeded", None), True)


def test_it_is_stalled_only_while_a_step_is_and_its_progress_is_theirs():
    table = started(pipeline(90, a={}, b={}))
    table.succeed(table.step("a"), 1)
    table.status(table.step("b"), "running", 30, progress=0.5)
    table.until(79)
    assert (table.row().stalled, table.row().progress) == (False, 0.75)
    table.until(80)
    assert table.row().stalled
    table.status(table.step("b"), "running", progress=0.6)
    assert not table.row().stalled


def test_an_inner_pipeline_publishes_with_the_outer_one():
    config = changed(CHAIN, "outer", steps={"in": {"workflow": "flow"}, "x": {"workflow": "work"}})
    table = started(config, workflow="outer", options={"in": {"last": {"n": 1}}})
    for path in ("in.first", "in.last", "x"):
        table.succeed(table.step(path))
    [published] = table.read("publications", type="publish_pipeline")
    assert (published["job_id"], list(published["made"])) == ("job", ["in.first", "in.last", "x"])
    assert table.step("in.last").options == {"n": 1}


def failed_at_last(config=CHAIN):
    table = started(config)
    table.succeed(table.step("first"))
    table.status(table.step("last"), "failed")
    table.restart()
    table.written.clear()
    return table


def test_a_retry_takes_over_what_succeeded_after_the_gate_has_seen_it_again():
    table = failed_at_last()
    table.upload("again", retry_of="job")
    first = table.step("first", "again")
    assert (first.awaits_gate, first.outputs) == (True, table.step("first").outputs)
    table.verdict(first)
    assert [each["job_id"] for each in table.read("commands")] == [
        table.step("last", "again").job_id
    ]


def test_a_result_is_handed_on_through_a_retry_that_was_cancelled():
    table = failed_at_last()
    table.upload("second", retry_of="job")
    table.cancel("second")
    table.upload("third", retry_of="second")
    assert table.row("third").child("first").reused


@pytest.mark.parametrize(
    "change",
    [{"source": "s3://in/b.mp4"}, {"options": {"first": {"n": 1}}}, {"account": "other"}],
    ids=["source", "options", "account"],
)
def test_a_step_with_other_inputs_is_run_afresh(change):
    table = failed_at_last()
    table.upload("again", retry_of="job", **change)
    assert len(table.read("commands", type="start")) == 1


def test_a_step_whose_earlier_files_are_gone_is_run_afresh():
    table = failed_at_last()
    table.upload("again", retry_of="job")
    table.verdict(table.step("first", "again"), code="output_missing")
    assert table.states("again") == {"first": "queued"}
    assert len(table.read("commands", type="start")) == 1


def test_a_retry_of_a_job_that_is_unknown_runs_every_step():
    assert started(retry_of="forgotten").states() == {"copy": "queued", "poster": "queued"}


def test_a_pipeline_that_left_nothing_to_retry_is_not_kept_in_memory():
    table = started(CHAIN)
    table.succeed(table.step("first"))
    table.succeed(table.step("last"))
    assert isinstance(table._table.row_store.get("job"), Settled)


def test_a_deleted_pipeline_keeps_no_location_and_hands_nothing_on():
    table = started(CHAIN)
    table.succeed(table.step("first"))
    job, last = table.row(), table.step("last")
    table.internal("delete", job, uploaded_at=job.uploaded_at, fingerprint=job.fingerprint)
    assert b"s3://" not in table.stored("job")
    table.upload("again", retry_of="job")
    assert table.states("again") == {"first": "queued"}
    table.status(last, "cancelled")
    assert isinstance(table.row(), DeletedJob)
