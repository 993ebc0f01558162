"""Each patch's cure, and the fault without it. When aiokafka loses a fault, delete its patch."""

import asyncio
import contextlib
import itertools
import struct
import uuid
from types import SimpleNamespace

import pytest
import uvloop
from aiokafka import TopicPartition, client, errors
from aiokafka.admin import NewTopic
from aiokafka.conn import create_conn
from aiokafka.consumer import fetcher
from aiokafka.consumer.group_coordinator import GroupCoordinator
from aiokafka.producer.sender import AddPartitionsToTxnHandler
from aiokafka.protocol.commit import OffsetFetchRequest
from aiokafka.protocol.metadata import MetadataRequest, MetadataRequest_v4
from aiokafka.record.default_records import DefaultRecordBatchBuilder

from schemas.settings.kafka import KafkaSettings
from schemas.topics import Topic
from streams.kafka import patches
from streams.kafka.clients import close, new_consumer, new_producer, started
from streams.kafka.decompression import OVERSIZED
from streams.kafka.metadata import DescribeTopics
from streams.kafka.publisher import KafkaUnavailable
from streams.table.writer import new_writer
from streams.topics.admin import admin_client
from tests.support import async_wait_for


@pytest.fixture(params=[True, False], ids=["patched", "unpatched"])
def patched(request, monkeypatch):
    if not request.param:
        for (owner, name), original in patches.ORIGINALS.items():
            monkeypatch.setattr(owner, name, original)
    return request.param


def raises_unless(patched, fault):
    return contextlib.nullcontext() if patched else pytest.raises(fault)


def test_a_write_just_after_a_cut_is_a_connection_error(broker, patched):
    async def send_after_cut():
        host, port = broker.split(":")
        connection = await create_conn(host, int(port))
        connection._writer.transport.abort()
        await asyncio.sleep(0)
        connection.send(MetadataRequest([]))

    with pytest.raises(errors.KafkaConnectionError if patched else RuntimeError):
        uvloop.run(send_after_cut())


@pytest.mark.parametrize(
    "refusal", [errors.NotCoordinatorForGroupError, errors.GroupLoadInProgressError]
)
async def test_a_coordinator_that_has_moved_does_not_hide_the_offsets(broker, patched, refusal):
    kafka, name = KafkaSettings(bootstrap_servers=broker), f"moved-{uuid.uuid4().hex}"
    partition, refusals = TopicPartition(name, 0), [refusal.errno]
    async with admin_client(kafka) as admin:
        await admin.create_topics([NewTopic(name, 1, 1)])
    async with started(new_consumer(kafka, group_id=name), kafka) as writer:
        writer.assign([partition])
        await writer.end_offsets([partition])
        await writer.commit({partition: 7})
    async with started(new_consumer(kafka, group_id=name), kafka) as reader:
        send = reader._client.send

        async def refusing_once(node, request, **options):
            """As a broker answers that is not the group's coordinator, or not yet."""
            answer = await send(node, request, **options)
            if isinstance(request, OffsetFetchRequest) and refusals:
                answer.topics, answer.error_code = [], refusals.pop()
            return answer

        reader._client.send = refusing_once
        assert await reader.committed(partition) == (7 if patched else None)


async def test_a_cluster_that_names_no_controller_is_unavailable(broker, patched):
    with pytest.raises(KafkaUnavailable if patched else AttributeError):
        async with admin_client(KafkaSettings(bootstrap_servers=broker)) as admin:
            # As when every answer is from a broker that has not yet been let back in.
            admin._client.cluster.controller = None
            admin._client.cluster.update_metadata = lambda _: None
            await admin.delete_topics(["never-created"])


async def test_a_heartbeat_that_has_not_begun_can_be_stopped(patched):
    heartbeat = asyncio.create_task(asyncio.Event().wait())
    coordinator = SimpleNamespace(_heartbeat_task=heartbeat)
    with raises_unless(patched, asyncio.CancelledError):
        await GroupCoordinator._stop_heartbeat_task(coordinator)
        assert heartbeat.cancelled()
        assert coordinator._heartbeat_task is None


def batch(offset, *values, headers=()):
    builder = DefaultRecordBatchBuilder(2, 0, 1, 7, 0, 0, 1024)
    for number, value in enumerate(values):
        builder.append(number, timestamp=1, key=b"key", value=value, headers=[*headers])
    built = builder.build()
    struct.pack_into(">q", built, 0, offset)
    return built


def values_in(data):
    fetched, partition = fetcher.MemoryRecords(bytes(data)), TopicPartition("state", 0)
    records = fetcher.PartitionRecords(partition, fetched, [], 0, None, None, False, 1)
    return [record.value for record in records]


def test_a_marker_that_compaction_has_emptied_is_passed_over(patched):
    marker = batch(0)
    marker[22] |= 0x20  # The attribute bit of a control batch.
    with raises_unless(patched, errors.KafkaError):
        assert values_in(marker + batch(1, b"row")) == [b"row"]


def test_a_header_key_that_is_not_utf8_withholds_no_record(patched):
    odd = batch(1, b"odd", headers=[("??", b"")]).replace(b"??", b"\xff\xfe")
    with raises_unless(patched, UnicodeDecodeError):
        assert values_in(batch(0, b"a") + odd + batch(2, b"b")) == [b"a", b"odd", b"b"]


def zstd_batch(values):
    builder = DefaultRecordBatchBuilder(2, 4, 0, -1, -1, -1, 2**30)
    for number, value in enumerate(values):
        builder.append(number, timestamp=1, key=None, value=value, headers=[])
    return builder.build()


def test_an_oversized_record_is_not_decompressed(patched):
    assert (values_in(zstd_batch([bytes(5 * 2**20)])) == [OVERSIZED]) == patched


def test_a_poll_takes_only_a_piece_of_a_fetch_that_expands(patched):
    fetched, partition = fetcher.MemoryRecords(bytes(zstd_batch([bytes(2**17)] * 40))), ("t", 0)
    records = fetcher.PartitionRecords(
        TopicPartition(*partition), fetched, [], 0, None, None, True, 1
    )
    state = SimpleNamespace(paused=False, position=0)
    state.consumed_to = lambda position: setattr(state, "position", position)
    assignment = SimpleNamespace(active=True, state_value=lambda _: state)
    result = fetcher.FetchResult(
        partition, assignment=assignment, partition_records=records, backoff=0
    )
    polls = []
    while result.has_more():
        polls.append([record.offset for record in result.getall()])
    assert list(itertools.chain(*polls)) == list(range(state.position)) == list(range(40))
    assert max(map(len, polls)) == (8 if patched else 40)


def test_no_client_asks_for_a_missing_topic_to_be_created(patched):
    request = client.MetadataRequest(["deleted"]).build(MetadataRequest_v4)
    assert request.allow_auto_topic_creation != patched


def test_a_transaction_that_follows_another_waits_no_longer_than_the_retry_setting(patched):
    setting = 0.005
    sender = SimpleNamespace(
        _retry_backoff=setting, _txn_manager=SimpleNamespace(txn_partitions=())
    )
    answer = SimpleNamespace(errors=[("state", [(0, errors.ConcurrentTransactions.errno)])])
    wait = AddPartitionsToTxnHandler(sender, []).handle_response(answer)
    assert (wait <= setting) == patched


async def test_no_partition_is_fetched_ahead_of_one_that_is_uncollected(deploy, patched):
    deployment = deploy()
    kafka = deployment.settings.kafka
    first, second = (TopicPartition(kafka.topic(Topic.STATUS), number) for number in (0, 1))
    deployment.publish("status", b"uncollected", partition=0)
    async with started(new_consumer(kafka, auto_offset_reset="earliest"), kafka) as consumer:
        if patched:
            patches.fetch_in_step(consumer)
        consumer.assign([first, second])
        await async_wait_for(lambda: consumer.highwater(first))
        deployment.publish("status", b"later", partition=1)
        ahead = await consumer.getmany(second, timeout_ms=1000 if patched else 60_000)
    assert bool(ahead) != patched


async def test_a_producer_that_was_fenced_between_two_calls_says_so(deploy):
    kafka = deploy().settings.kafka
    async with started(new_writer(kafka, "table", 0), kafka) as old:
        await old.begin_transaction()
        async with started(new_writer(kafka, "table", 0), kafka):
            with pytest.raises(errors.KafkaError):
                await old.send_and_wait(kafka.topic(Topic.STATE), b"row", b"key", partition=0)
        await async_wait_for(lambda: isinstance(patches.failure_of(old), errors.ProducerFenced))
        with pytest.raises((errors.IllegalOperation, AssertionError)):
            await old.begin_transaction()


async def test_describing_a_topic_gives_its_id_and_does_not_ask_for_it_to_be_created(deploy):
    kafka = deploy().settings.kafka
    names = [kafka.topic(Topic.STATE)]
    async with admin_client(kafka) as admin:
        assert "topic_id" not in (await admin.describe_topics(names))[0]
        assert any((await patches.describe_topics(admin, names))[0]["topic_id"].values())
    for newest in (9, 13):
        request = DescribeTopics(names).prepare({DescribeTopics.API_KEY: (0, newest)})
        assert request.allow_auto_topic_creation is False


async def test_a_producer_can_be_closed_with_the_broker_down(own_broker):
    kafka = KafkaSettings(bootstrap_servers=own_broker.address)
    async with admin_client(kafka) as admin:
        await admin.create_topics([NewTopic("topic", 1, 1)])
    tasks_before = asyncio.all_tasks()
    stopped, closed = producers = new_producer(kafka), new_producer(kafka)
    for producer in producers:
        await producer.start()
        await producer.send_and_wait("topic", b"stored")
    own_broker.kill()
    sends = [await producer.send("topic", b"unsent") for producer in producers]

    stopping = asyncio.create_task(stopped.stop())
    await close(closed)
    assert not stopping.done()
    stopping.cancel()
    await patches.abandon(stopped)
    for outcome in await asyncio.gather(*sends, return_exceptions=True):
        assert isinstance(outcome, ConnectionAbortedError)
    await async_wait_for(lambda: asyncio.all_tasks() <= tasks_before, "their tasks to end", 10)
