from processors.lifecycle.parts import MOST_OPEN
from schemas.stored.rows import work_for
from tests.pipelines.table import Table


def split(count):
    table = Table({})
    table.upload(workflow="listing_video", operation="normalize")
    table.internal("claim", table.row(), attempt=1, token="splitter")
    table.internal("split", table.row(), token="splitter", count=count, layout={"seconds": 60})
    return table


def test_a_thousand_parts_are_each_made_once_and_the_row_stays_small():
    table, largest = split(1000), 0
    while children := table.row().children:
        assert len(children) <= MOST_OPEN
        assert work_for(table.row()) is None
        largest = max(largest, len(table.stored("job")))
        for child in children:
            table.status(child, "succeeded")
    made = table.read("transitions", parent="job", to="queued")
    assert [each["part"] for each in made] == list(range(1000))
    assert largest < 8000
    assert (work_for(table.row()), table.row().progress) == ("local", 1)
    table.succeed(table.row())
    assert [each["job_id"] for each in table.read("publications", type="publish")] == ["job"]


def test_a_lost_worker_costs_only_its_own_part():
    table = split(2)
    table.status(table.step("0"), "succeeded")
    table.internal("claim", table.step("1"), attempt=1, token="lost")
    table.internal("worker_lost", table.step("1"), attempt=1, token="lost")
    assert (table.step("1").attempt, table.row().attempt, table.row().parts.succeeded) == (2, 1, 1)
    assert table.step("1").part.folder == table.row().outputs_folder


def test_only_the_holder_splits_a_job_and_nobody_holds_it_meanwhile():
    table = split(2)
    table.internal("split", table.row(), token="splitter", count=5, layout={})
    table.internal("claim", table.row(), attempt=1, token="early")
    table.status(table.row(), "failed")
    assert (table.row().parts.count, table.row().lease, table.row().state) == (2, None, "running")


def test_a_parts_failure_is_the_jobs_and_stops_the_other_parts():
    table = split(100)
    held = table.step("1")
    table.internal("claim", held, attempt=1, token="busy")
    table.status(table.step("0"), "failed", code="source_unreadable")
    assert table.ending() == ("failed", "source_unreadable")
    assert set(table.states().values()) == {"failed", "cancelled"}
    assert table.row().cancellation.state == "requested"
    table.status(held, "cancelled")
    assert table.row().cancellation.state == "confirmed"


def test_parts_that_wait_do_not_stall_and_they_share_the_deadline():
    table = split(3)
    table.until(3 * 3600 + 1)
    assert [each["job_id"] for each in table.read("deadlines", type="stalled")] == ["job"]
    table.until(12 * 3600)
    assert table.ending() == ("cancelled", "client_deadline")
    assert set(table.states().values()) == {"cancelled"}


def test_a_split_that_is_read_after_the_deadline_makes_no_part_and_still_has_its_cancel():
    table = Table({})
    table.upload(workflow="listing_video", operation="normalize", deadline_seconds=5)
    table.internal("claim", table.row(), attempt=1, token="splitter")
    table.now = 6
    table.internal("split", table.row(), at=4, token="splitter", count=2, layout={})
    table.until(6)
    assert table.ending() == ("cancelled", "client_deadline")
    assert (table.row().children, table.row().cancellation.state) == ((), "confirmed")
    assert [each["job_id"] for each in table.read("commands", type="cancel")] == ["job"]


def test_a_cancel_goes_to_the_job_once_and_to_each_of_its_parts():
    table = split(2)
    parts = [each.job_id for each in table.row().children]
    table.internal("claim", table.step("0"), attempt=1, token="busy")
    table.cancel()
    assert [each["job_id"] for each in table.read("commands", type="cancel")] == ["job", *parts]
    table.until(11)
    assert len(table.read("commands", type="cancel", job_id="job")) == 1
    assert table.row().cancellation.state == "requested"
