"""How an owner reads its inputs and its stored rows."""

import pytest
from aiokafka import TopicPartition

from schemas.settings.kafka import KafkaSettings
from schemas.topics import Topic
from streams.kafka.clients import new_consumer, started
from streams.reading.follower import Partition, following
from streams.table.checkpoint import CHECKPOINT_KEY, Checkpoint
from streams.table.inputs import Inputs
from streams.table.logic import Table, Transaction
from streams.table.restore import Restore
from streams.table.sizing import TransactionSizer
from streams.table.writer import commit, commit_limit_seconds, new_writer
from tests.support import wait_for
from tests.table.jobs import id_on, upload, wait_until_log_time


async def test_small_batches_keep_the_order_of_the_log_and_exact_positions(deploy):
    table = deploy()
    kafka, sent = table.settings.kafka, []
    for topic, count in [("status", 30), ("uploads", 3), ("status", 5), ("uploads", 25)] * 2:
        values = [b"%d" % (len(sent) + n) for n in range(count)]
        stored = table.publish_many(topic, values, key="job", partition=0)
        wait_until_log_time(table, stored[-1].timestamp)
        sent += values
    partitions = {TopicPartition(kafka.topic(t), 0): t for t in (Topic.UPLOADS, Topic.STATUS)}
    async with started(new_consumer(kafka, max_partition_fetch_bytes=1), kafka) as consumer:
        inputs, taken = Inputs(consumer), []
        inputs.open(
            partitions, dict.fromkeys(partitions, 0), await consumer.end_offsets(list(partitions))
        )
        while len(taken) < len(sent):
            batch = await inputs.take(7, wait_millis=100)
            assert len(batch) <= 7
            taken += batch
            assert inputs.positions == {
                each: sum(r.topic is t for r in taken) for each, t in partitions.items()
            }
    assert [record.value for record in taken] == sent


def test_batches_grow_only_while_they_are_full_and_commit_quickly():
    sizer, sizes = TransactionSizer(partitions=20, commit_limit_seconds=15), []
    for taken, seconds in [(3, 0.1), *[(None, 0.1)] * 4, *[(None, 9)] * 4]:
        sizer.note_commit(taken or sizer.inputs, seconds)
        sizes.append(sizer.inputs)
    assert sizes == [250, 500, 1000, 2000, 2000, 1000, 500, 250, 250]


@pytest.mark.parametrize(
    ("timeout", "commit_seconds", "inputs"),
    [(15, 3, 2000), (15, 6, 250), (4, 1.5, 250), (600, 9, 2000), (600, 11, 250)],
)
def test_steadily_slow_commits_keep_batches_small_only_near_their_time_limit(
    timeout, commit_seconds, inputs
):
    limit = commit_limit_seconds(KafkaSettings(request_timeout_seconds=timeout))
    sizer = TransactionSizer(partitions=20, commit_limit_seconds=limit)
    for _ in range(5):
        sizer.note_commit(sizer.inputs, commit_seconds)
    assert sizer.inputs == inputs


class Rows(dict, Table):
    def restore(self, key, record):
        self[key] = record.value

    def apply(self, inputs, transaction):
        raise NotImplementedError


async def test_a_restore_takes_in_what_the_old_owner_commits_until_it_is_fenced(deploy):
    kafka, rows = deploy().settings.kafka, Rows()

    async def store(count, value):
        transaction = Transaction(Topic.STATE, partition=0, partitions=2, now=0)
        for number in range(count):
            transaction.put(f"job-{number}", value)
        checkpoint = Checkpoint(positions={Topic.UPLOADS: count})
        transaction.put(CHECKPOINT_KEY, checkpoint.model_dump_json().encode())
        await commit(old_owner, kafka, transaction)

    async with (
        started(new_writer(kafka, "table", 0), kafka) as old_owner,
        following(kafka, [Partition(Topic.STATE, 0)], fetch_wait_millis=20) as follower,
    ):
        await store(3000, b"before")
        restore = Restore(rows)
        while not rows:
            await follower.refresh_bounds()
            await restore.catch_up(follower)
        await store(2, b"meanwhile")
        await restore.until(follower, 3001 + 1 + 3)  # Two batches, and a commit marker between.
    assert (len(rows), rows["job-1"], rows["job-2"]) == (3000, b"meanwhile", b"before")
    assert restore.checkpoint.positions == {Topic.UPLOADS: 2}


def test_the_position_of_an_input_that_changed_nothing_is_stored_too(table):
    first = upload(id_on(0, "twice"))
    table.publish("uploads", first)
    table.expect("commands", job_id=first["job_id"])
    again = table.publish("uploads", first)

    def position():
        stored = [r for r in table.records("state") if (r.partition, r.key) == (0, b"/checkpoint")]
        return Checkpoint.model_validate_json(stored[-1].value).positions[Topic.UPLOADS]

    wait_for(lambda: position() == again.offset + 1)
