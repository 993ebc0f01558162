"""Processes and brokers that fail in mid-stream."""

import json
import re
import signal

import pytest

from tests.support import Deployment, wait_for
from tests.table.jobs import CONFIG, histories, id_on, status, upload
from tests.table.traffic import send_jobs, traffic, wait_for_work

QUICK_TAKEOVER = CONFIG | {"kafka": {"session_timeout_seconds": 3}}


def assert_each_ran_once(table, job_ids):
    wait_for(lambda: len(table.read("transitions", to="succeeded")) >= len(job_ids))
    assert histories(table) == {name: ["queued", "running", "succeeded"] for name in job_ids}
    started = [each["job_id"] for each in table.read("commands")]
    assert len(started) == len(set(started))
    assert table.read("rejections") == []


@pytest.mark.parametrize("fault", ["kill", "freeze", "stop"])
def test_a_second_process_takes_over(deploy, fault):
    table = deploy(QUICK_TAKEOVER)
    victim, survivor = table.start("table", "table")
    with traffic(table) as job_ids:
        wait_for_work(victim)
        wait_for_work(survivor)
        wait_for(lambda: survivor.metric("onetake_standby_partitions") == 1)
        logged = len(survivor.output())
        getattr(victim, fault)()
        send_jobs(table, after := [f"after-{n}" for n in range(20)])
        for job_id in after:
            table.ending(job_id)
        assert re.search(r'"as_standby": ?true', survivor.output()[logged:])
        if fault == "freeze":
            # It wakes with stale rows and perhaps half a transaction, and must do no harm.
            victim.thaw()
            wait_for_work(victim)
    assert_each_ran_once(table, job_ids + after)
    assert wait_for(lambda: table.metric("table", "onetake_jobs") == 0)


def test_a_broker_that_is_killed_loses_nothing_and_one_that_is_frozen_blocks_no_stop(own_broker):
    with Deployment(own_broker, CONFIG) as table:
        process = table.start("table")
        send_jobs(table, before := [f"before-{n}" for n in range(4000)])
        table.expect("transitions")
        own_broker.kill()
        own_broker.start()
        send_jobs(table, after := [f"after-{n}" for n in range(50)])
        assert_each_ran_once(table, before + after)
        assert process.running

        table.publish_many("uploads", [upload(f"job-{n}") for n in range(4000)])
        own_broker.child.process.send_signal(signal.SIGSTOP)
        process.stop()
        own_broker.child.process.send_signal(signal.SIGCONT)
        assert process.process.returncode == 0


def test_a_process_that_is_told_to_stop_serves_until_its_successor_is_ready(deploy):
    table = deploy(CONFIG | {"kafka": {"session_timeout_seconds": 30}})
    leaving, successor = table.start("table", "table")
    wait_for(lambda: len(owned_partitions(leaving)) == len(owned_partitions(successor)) == 1)
    (partition,) = owned_partitions(leaving)
    table.publish("uploads", upload(before := id_on(partition, "before")))
    wait_for(lambda: leaving.metric("onetake_jobs") == 1)

    successor.freeze()
    leaving.send(signal.SIGTERM)
    wait_for(lambda: not leaving.answers("/ready"))
    table.publish("uploads", upload(during := id_on(partition, "during")))
    table.expect("commands", job_id=during)
    assert leaving.running

    successor.thaw()
    assert leaving.reap(30) == 0
    for job_id in (before, during):
        table.publish_many("status", [status(job_id, "running"), status(job_id, "succeeded")])
    assert_each_ran_once(table, [before, during])
    assert "partition_handed_over" in leaving.output()
    assert "ProducerFenced" not in leaving.output()


def test_a_slow_rebalance_under_traffic_does_not_set_off_another(deploy):
    table = deploy(CONFIG | {"kafka": {"session_timeout_seconds": 30}})
    working, slow = table.start("table", "table")
    wait_for(lambda: len(owned_partitions(working)) == len(owned_partitions(slow)) == 1)
    with traffic(table):
        wait_for_work(working)
        slow.freeze()
        rebalances = working.output().count("rebalance_began")
        newcomer = table.launch("table")
        wait_for(lambda: working.output().count("rebalance_began") > rebalances)
        wait_for_work(working)
        slow.thaw()
        newcomer.wait_ready()
    assert "OffsetCommit failed" not in working.output()


def test_an_idle_owner_that_was_away_finds_out_that_its_rows_are_stale(deploy):
    table = deploy(QUICK_TAKEOVER)
    away = table.start("table")
    table.publish_many("uploads", [upload(id_on(n, "before")) for n in (0, 1)])
    wait_for(lambda: len(table.read("commands")) == 2)
    away.freeze()
    other = table.start("table")
    table.publish_many("uploads", [upload(id_on(n, "after")) for n in (0, 1)])
    wait_for(lambda: other.metric("onetake_jobs") == 4)
    away.thaw()
    wait_for(lambda: away.metric("onetake_jobs") == other.metric("onetake_jobs") == 2)


def test_processes_that_stop_together_do_not_wait_for_each_other(deploy):
    table = deploy(CONFIG)
    processes = table.start("table", "table")
    for process in processes:
        process.send(signal.SIGTERM)
    assert [process.reap(30) for process in processes] == [0, 0]
    assert "handover_timed_out" not in table.logs()


def owned_partitions(process):
    lines = [line for line in process.output().splitlines() if "partitions_assigned" in line]
    return json.loads(lines[-1])["partitions"] if lines else []
