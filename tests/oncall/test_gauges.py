from tests.support import wait_for

STALLING = {"executor": "external", "stall_seconds": {"running": 0.1}, "deadline_seconds": 3600}
EXPECTED = {"onetake_jobs": 20, "onetake_stalled_jobs": 10, "onetake_unconfirmed_cancels": 10}


def test_gauges_are_right_after_a_restart_and_move_with_their_partitions(deploy):
    stack = deploy({"workflows": {"tracked": STALLING}})
    ids = [f"job-{number}" for number in range(30)]
    stack.publish_many("uploads", ({"job_id": each, "workflow": "tracked"} for each in ids))
    stack.publish_many("status", ({"job_id": each, "state": "running"} for each in ids[:10]))
    stack.publish_many("cancels", ({"job_id": each} for each in ids[20:]))

    def totals():
        return {name: stack.metric("table", name) for name in EXPECTED}

    first = stack.start("table")
    wait_for(lambda: totals() == EXPECTED, "the jobs to stall")
    first.stop()

    second = stack.start("table")
    assert totals() == EXPECTED
    assert second.metric("onetake_oldest_queued_job_age_seconds", workflow="landing_page") == 0
    for age in ("queued_job", "unconfirmed_cancel"):
        wait_for(lambda age=age: second.metric(f"onetake_oldest_{age}_age_seconds") > 0, age)

    third = stack.start("table")
    wait_for(lambda: third.metric("onetake_jobs") and totals() == EXPECTED, "the rebalance")
    assert 0 < second.metric("onetake_jobs") < 20
    third.stop()
    wait_for(lambda: totals() == EXPECTED, "the partition to come back")
