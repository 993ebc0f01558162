"""Every patch of aiokafka, and every use of its private parts. `clients` applies the patches.

Each has a test in tests/table/test_aiokafka_patches.py that fails once aiokafka no longer needs it.
Those of signing in are tested in tests/platform/test_secure_cluster.py, and those that spare an
idle client in tests/table/test_idle_clients.py.
"""

import asyncio
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from aiokafka import AIOKafkaClient, AIOKafkaConsumer, AIOKafkaProducer
from aiokafka import client as client_module
from aiokafka import conn as conn_module
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.conn import AIOKafkaConnection, CloseReason
from aiokafka.consumer import consumer as consumer_module
from aiokafka.consumer import fetcher
from aiokafka.consumer.group_coordinator import GroupCoordinator
from aiokafka.errors import (
    IncompatibleBrokerVersion,
    KafkaConnectionError,
    KafkaError,
    NotControllerError,
    for_code,
)
from aiokafka.producer import sender
from aiokafka.protocol.commit import OffsetFetchRequest
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.record.control_record import ABORT_MARKER, ControlRecord
from aiokafka.record.default_records import DefaultRecordBatch, _DefaultRecordBatchPy
from aiokafka.record.memory_records import _MemoryRecordsPy

from streams.kafka.creation import TryDefaultReplicas
from streams.kafka.decompression import PIECE_BYTES, CompressedBatch
from streams.kafka.fetch_patches import PatientFetcher, fetching_apart
from streams.kafka.heartbeat_patches import noting_members, slower_when_alone
from streams.kafka.metadata import DescribeTopics
from streams.kafka.sasl_patches import RefusableAuthenticator, renewing_sessions

_UNTIL_COLLECTED_SECONDS = 3600
_BATCH_FORMAT = 2


def _send_unless_closed(connection: Any, request: Any, expect_response: bool = True) -> Any:
    """Just after a connection is cut, uvloop answers a write with a RuntimeError."""
    if connection._writer is not None and connection._writer.is_closing():
        connection.close(reason=CloseReason.CONNECTION_BROKEN)
        raise KafkaConnectionError("The connection was cut")
    return ORIGINALS[AIOKafkaConnection, "send"](connection, request, expect_response)


async def _stop_heartbeat_task(coordinator: Any) -> None:
    """In two quick rebalances the task is cancelled before it has begun, and so cannot catch it."""
    if (task := coordinator._heartbeat_task) is not None and task.cancel():
        await asyncio.wait([task])
        if not task.cancelled():
            task.result()
    coordinator._heartbeat_task = None


async def _send_to_controller(admin: Any, request: Any) -> Any:
    """A cluster that is coming back names no controller, and aiokafka takes one for granted."""
    try:
        return await ORIGINALS[AIOKafkaAdminClient, "_send_to_controller"](admin, request)
    except AttributeError:
        if admin._client.cluster.controller is None:
            raise NotControllerError("No controller is known") from None
        raise


async def _ask_coordinator(coordinator: Any, request: Any) -> Any:
    """aiokafka overlooks an error for a whole group, and takes it that the group has no offsets.

    So after a coordinator has moved, a reader would start afresh, or wait for an offset for ever.
    """
    answer = await ORIGINALS[GroupCoordinator, "_send_req"](coordinator, request)
    if isinstance(request, OffsetFetchRequest) and (code := getattr(answer, "error_code", 0)):
        coordinator.coordinator_dead()
        raise for_code(code)(coordinator.group_id)
    return answer


class _LenientBytes(bytearray):
    def __getitem__(self, index: Any) -> Any:
        item = super().__getitem__(index)
        return _LenientBytes(item) if isinstance(index, slice) else item

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        return super().decode(encoding, "replace")


def _lenient_batch(stored: bytes | memoryview) -> Any:
    """Through the pure-Python reader, with bad header keys replaced."""
    batch = _DefaultRecordBatchPy(stored)
    batch._buffer = _LenientBytes(batch._buffer)
    return batch


class _Batches:
    """A fetch's batches. aiokafka would decompress each one whole, whatever its size."""

    def __init__(self, data: bytes, read: Callable[[Any], Any] = DefaultRecordBatch) -> None:
        self.data = data
        self.decompressed = 0
        self._read = read
        self._slices = _MemoryRecordsPy(data)
        self.has_next = self._slices.has_next
        self.size_in_bytes = self._slices.size_in_bytes

    def next_batch(self) -> Any:
        stored = self._slices._next_slice
        if stored[self._slices.MAGIC_OFFSET] < _BATCH_FORMAT:
            return self._slices.next_batch()
        self._slices._cache_next()
        batch = self._read(stored)
        if batch.compression_type and not batch.is_control_batch:
            return CompressedBatch(batch, stored, self._read, self._count)
        return batch

    def _count(self, size: int) -> None:
        self.decompressed += size


def _take_a_piece(result: Any, max_records: int | None = None) -> list[Any]:
    """One small fetch can hold gigabytes of records. The next polls take the rest."""
    if not result.check_assignment(result._topic_partition) or not result.has_more():
        return []
    records, taken = result._partition_records, []
    records._records.decompressed = 0
    for record in records:
        taken.append(record)
        if len(taken) == max_records or records._records.decompressed > PIECE_BYTES:
            result._update_position()
            return taken
    result._update_position()
    result._partition_records = None
    return taken


class _Records(fetcher.PartitionRecords):  # type: ignore[misc]
    """Reads past a header key that is not UTF-8, and a marker that compaction has emptied.

    Kafka allows both, and either would make every poll of its partition raise.
    """

    _records: Any
    _aborted_transactions: list[tuple[int, int]]
    next_fetch_offset: int

    def _unpack_records(self) -> Iterator[Any]:
        aborted = list(self._aborted_transactions)
        first_offset = self.next_fetch_offset
        try:
            yield from super()._unpack_records()
        except UnicodeDecodeError:
            # Read the fetch again from its start, and go on after the records already given.
            given_until = self.next_fetch_offset
            self._records = _Batches(self._records.data, _lenient_batch)
            self._aborted_transactions, self._aborted_producers = aborted, set[int]()
            self.next_fetch_offset = first_offset
            yield from (each for each in super()._unpack_records() if each.offset >= given_until)

    def _contains_abort_marker(self, batch: Any) -> bool:
        marker = next(batch, None)
        return marker is not None and ControlRecord.parse(marker.key) == ABORT_MARKER


_PATCHES: dict[tuple[Any, str], Any] = {
    (AIOKafkaConnection, "send"): renewing_sessions(_send_unless_closed),
    (conn_module, "OAuthAuthenticator"): RefusableAuthenticator,
    (GroupCoordinator, "_stop_heartbeat_task"): _stop_heartbeat_task,
    (GroupCoordinator, "_send_req"): _ask_coordinator,
    (GroupCoordinator, "_perform_assignment"): noting_members(GroupCoordinator._perform_assignment),
    (GroupCoordinator, "_do_heartbeat"): slower_when_alone(GroupCoordinator._do_heartbeat),
    (AIOKafkaAdminClient, "_send_to_controller"): _send_to_controller,
    (AIOKafkaClient, "send"): fetching_apart(AIOKafkaClient.send),
    (consumer_module, "Fetcher"): PatientFetcher,
    (fetcher, "MemoryRecords"): _Batches,
    (fetcher, "PartitionRecords"): _Records,
    (fetcher.FetchResult, "getall"): _take_a_piece,
    # Any client would have a cluster create a deleted topic again, with the cluster's defaults.
    (client_module, "MetadataRequest"): partial(MetadataRequest, allow_auto_topic_creation=False),
    # A transaction that follows another at once is told to retry, so this wait is on the commit
    # path. It is 20 ms, whatever `retry_backoff_ms` says.
    (sender, "BACKOFF_OVERRIDE"): 0.002,
}
ORIGINALS = {place: getattr(*place) for place in _PATCHES}


def apply() -> None:
    for (owner, name), patch in _PATCHES.items():
        setattr(owner, name, patch)


def fetch_in_step(consumer: AIOKafkaConsumer) -> None:
    """Ask a broker for nothing more until all of its last answer has been collected.

    After 0.1 s aiokafka would go on without the uncollected partition, which falls behind unseen.
    """
    consumer._fetcher._prefetch_backoff = _UNTIL_COLLECTED_SECONDS


def refresh_unless_known(consumer: AIOKafkaConsumer, partitions: Mapping[str, int]) -> None:
    """Have a group's member read the metadata again, if its topics' partitions are not these."""
    if not consumer._closed and any(
        len(consumer.partitions_for_topic(name) or ()) != partitions.get(name, 0)
        for name in consumer.subscription()
    ):
        consumer._client.force_metadata_update()


def failure_of(producer: AIOKafkaProducer) -> KafkaError:
    """Why a transaction failed between two calls. The next raises only that its state is wrong."""
    sending = producer._sender.sender_task
    cause = sending.done() and not sending.cancelled() and sending.exception()
    return cause if isinstance(cause, KafkaError) else KafkaError("The transaction has failed")


async def describe_topics(
    client: AIOKafkaAdminClient | AIOKafkaConsumer, names: list[str]
) -> list[dict[str, Any]]:
    """aiokafka's own gives no ids, and has a cluster create the missing topics."""
    inner = client._client
    if (broker := inner.get_random_node()) is None:
        raise KafkaConnectionError("No broker is known")
    return list((await inner.send(broker, DescribeTopics(names))).to_object()["topics"])


async def try_default_replicas(
    admin: AIOKafkaAdminClient, name: str, partitions: int
) -> dict[str, Any] | None:
    """What would come of creating a topic. None from a broker older than Kafka 2.4."""
    try:
        answer = await admin._send_to_controller(TryDefaultReplicas(name, partitions))
    except (NotImplementedError, IncompatibleBrokerVersion):
        return None
    return dict(answer.to_object()["topics"][0])


async def abandon(client: AIOKafkaProducer | AIOKafkaConsumer) -> None:
    """End a client's tasks by force. With the broker down, `stop` blocks."""
    if isinstance(client, AIOKafkaConsumer):
        if client._fetcher:
            await client._fetcher.close()
        await client._client.close()
        return
    # Left alone, the sender would reconnect and deliver what we have given up on.
    client._message_accumulator.fail_all(ConnectionAbortedError())
    sending = client._sender.sender_task
    # It answers the first cancel by waiting for its requests.
    while sending and sending.cancel():  # noqa: ASYNC110
        await asyncio.sleep(0.01)
    await client.client.close()
