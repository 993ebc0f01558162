"""An idle client asks the broker seldom, and is no slower for it when something happens."""

import asyncio
import contextlib
import time
from types import SimpleNamespace

import pytest
from aiokafka import TopicPartition
from aiokafka.admin import NewPartitions
from aiokafka.protocol.fetch import FetchRequest

from schemas.topics import Topic
from streams.kafka import fetch_patches, heartbeat_patches, shapes
from streams.kafka.clients import new_consumer, started
from streams.kafka.fetch_patches import limit_wait, poll, wake
from streams.kafka.shapes import Shape, TopicChanged, TopicWatch, look_for_all, new_member
from streams.table.writer import new_writer
from streams.topics.admin import admin_client
from tests.support import Deployment, async_wait_for

FOR_EVER_MILLIS = 3_600_000


@pytest.fixture(scope="module")
def deployment(broker):
    with Deployment(broker) as deployment:
        yield deployment


@contextlib.asynccontextmanager
async def reading(deployment, topic, wait_millis):
    """A consumer at the end of two partitions, and the wait of each fetch that it has sent."""
    patient = {"request_timeout_seconds": FOR_EVER_MILLIS / 1000}
    kafka, waits = deployment.settings.kafka.model_copy(update=patient), []
    partitions = [TopicPartition(kafka.topic(topic), number) for number in (0, 1)]
    async with (
        asyncio.timeout(120),
        started(new_consumer(kafka, fetch_max_wait_ms=wait_millis), kafka) as consumer,
    ):
        send = consumer._client.send

        def noting(node, request, **options):
            if isinstance(request, FetchRequest):
                waits.append(request._max_wait_ms)
            return send(node, request, **options)

        consumer._client.send = noting
        ends = await consumer.end_offsets(partitions)
        consumer.assign(partitions)
        for each, end in ends.items():
            consumer.seek(each, end)
        yield consumer, partitions, waits


async def wait_for_ever(consumer, waits):
    fetcher = consumer._fetcher
    await async_wait_for(lambda: waits)
    fetcher.longest_wait_millis = fetcher._wait_millis = FOR_EVER_MILLIS
    await async_wait_for(lambda: waits[-1] == FOR_EVER_MILLIS)


async def next_values(consumer):
    while not (fetched := await poll(consumer, FOR_EVER_MILLIS)):
        pass
    return [record.value for records in fetched.values() for record in records]


async def test_the_wait_doubles_up_to_its_limit_and_a_record_resets_it(deployment):
    async with reading(deployment, Topic.STATUS, 10) as (consumer, _, waits):
        limit_wait(consumer, 60)
        await async_wait_for(lambda: len(waits) >= 5)
        assert waits[:5] == [10, 20, 40, 60, 60]
        deployment.publish("status", b"news", partition=1)
        assert await next_values(consumer) == [b"news"]
        await async_wait_for(lambda: 10 in waits[5:])


async def test_a_fetch_never_waits_long_enough_to_time_out(deployment):
    kafka = deployment.settings.kafka.model_copy(update={"request_timeout_seconds": 9})
    async with started(new_consumer(kafka), kafka) as consumer:
        assert consumer._fetcher.longest_wait_millis == 3000 < fetch_patches.LONGEST_WAIT_MILLIS


async def test_the_wait_stays_short_while_a_partition_is_paused(deployment):
    async with reading(deployment, Topic.STATUS, 10) as (consumer, partitions, waits):
        consumer.pause(partitions[0])
        await async_wait_for(lambda: len(waits) >= 4)
        assert set(waits) == {10}


async def test_a_long_fetch_holds_up_no_record_request_or_seek(deployment):
    async with reading(deployment, Topic.CANCELS, 10) as (consumer, partitions, waits):
        await wait_for_ever(consumer, waits)
        sent = deployment.publish("cancels", b"news", partition=0)
        assert await next_values(consumer) == [b"news"]
        await async_wait_for(lambda: waits[-1] < FOR_EVER_MILLIS)
        await wait_for_ever(consumer, waits)
        assert (await consumer.end_offsets(partitions))[partitions[0]] == sent.offset + 1
        await poll(consumer, 0)
        asyncio.get_running_loop().call_soon(wake, consumer)
        assert not await poll(consumer, FOR_EVER_MILLIS)
        consumer.seek(partitions[0], sent.offset)
        assert await next_values(consumer) == [b"news"]


async def test_a_poll_ends_when_only_an_aborted_transaction_moves_the_position(deployment):
    kafka = deployment.settings.kafka
    async with (
        reading(deployment, Topic.STATE, 10) as (consumer, (partition, _), _),
        started(new_writer(kafka, "table", 0), kafka) as writer,
    ):
        before = await consumer.position(partition)
        await writer.begin_transaction()
        await writer.send_and_wait(partition.topic, b"row", b"job", partition=0)
        await writer.abort_transaction()
        while await consumer.position(partition) < before + 2:
            assert not await poll(consumer, FOR_EVER_MILLIS)


async def test_one_look_tells_a_member_that_its_topic_has_grown(deployment, monkeypatch):
    monkeypatch.setattr(shapes, "_MEMBER_METADATA_MILLIS", FOR_EVER_MILLIS)
    kafka = deployment.settings.kafka
    name = kafka.topic(Topic.UPLOADS)
    async with (
        started(
            new_member(kafka, kafka.group("idle"), auto_offset_reset="latest"), kafka
        ) as member,
        admin_client(kafka) as admin,
        asyncio.timeout(120),
    ):
        member.subscribe([name])
        await async_wait_for(member.assignment)
        await admin.create_partitions({name: NewPartitions(3)})
        while len(member.assignment()) < 3:
            await look_for_all(admin, [name])
            await asyncio.sleep(0.05)


def test_a_watch_believes_only_what_was_asked_after_its_own_look():
    earlier, changes = time.monotonic(), []
    watch = TopicWatch({"state": Shape("new", 2)}, lambda: changes.append(1))
    watch.tell({"state": Shape("old", 2)}, earlier)
    watch.tell({"state": Shape("new", 2), "other": Shape("any", 1)}, time.monotonic())
    watch.check_ids_and_partitions()
    watch.tell({"state": Shape("newer", 2)}, time.monotonic())
    with pytest.raises(TopicChanged):
        watch.check_ids()
    assert len(changes) == 1


class Coordinator:
    member_id, generation, _session_timeout_ms = "us", 1, 6000


@pytest.mark.parametrize(
    ("members", "seconds_since", "generation", "pauses"),
    [(1, 31, 1, [2]), (1, 29, 1, []), (2, 31, 1, []), (1, 31, 2, [])],
)
async def test_only_a_member_that_has_long_been_alone_beats_slowly(
    monkeypatch, members, seconds_since, generation, pauses
):
    clock, slept, coordinator = SimpleNamespace(now=0), [], Coordinator()

    async def sleep(seconds):
        slept.append(seconds)

    async def nothing(*_):
        pass

    monkeypatch.setattr(heartbeat_patches, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(heartbeat_patches, "asyncio", SimpleNamespace(sleep=sleep))
    joined = SimpleNamespace(members=[None] * members, member_id="us", generation_id=1)
    await heartbeat_patches.noting_members(nothing)(coordinator, joined)
    clock.now, coordinator.generation = seconds_since, generation
    await heartbeat_patches.slower_when_alone(nothing)(coordinator)
    assert slept == pauses
