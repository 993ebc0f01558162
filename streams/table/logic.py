"""What a table's own code sees: inputs in log order, and a transaction to write to."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from aiokafka import ConsumerRecord
from msgspec import Struct

from schemas.base import Millis
from schemas.topics import Topic
from streams.kafka.clients import partition_of
from streams.kafka.headers import Header, trace_headers

ORIGIN_HEADER = "origin"
Outgoing = tuple[bytes | None, bytes | None, Sequence[Header]]


class Input(Struct, frozen=True, gc=False):
    """A record, with the place and time at which it first reached Kafka."""

    at: Millis
    topic: Topic
    partition: int
    offset: int
    value: bytes | None
    traceparent: str | None


class Transaction:
    """Everything that one transaction will write."""

    def __init__(self, state: Topic, partition: int, partitions: int, now: Millis) -> None:
        self.now = now
        """The present on the log's clock, if the table has timers; it is never ahead."""
        self.records: defaultdict[tuple[Topic, int], list[Outgoing]] = defaultdict(list)
        self.rerouted = False
        self._state = state
        self._partition = partition
        self._partitions = partitions

    def put(self, key: str, value: bytes | None, headers: Sequence[Header] = ()) -> None:
        """Store a row, or delete it with None. Keys that start with a slash are the runner's."""
        self.records[self._state, self._partition].append((key.encode(), value, headers))

    def emit(self, topic: Topic, key: str | None, value: bytes, headers: Sequence[Header]) -> None:
        """Write to this partition of another topic, which suits any key that this table owns."""
        self.records[topic, self._partition].append((key.encode() if key else None, value, headers))

    def send(self, topic: Topic, key: str, value: bytes, headers: Sequence[Header]) -> None:
        """Write to the partition that the key belongs to."""
        self.records[topic, self._home(key)].append((key.encode(), value, headers))

    def owns(self, key: str) -> bool:
        return self._home(key) == self._partition

    def reroute(self, key: str, record: Input) -> None:
        """Pass a misplaced record to the partition that owns its key, with its first time."""
        assert record.value is not None
        origin = f"1 {record.at} {record.topic} {record.partition} {record.offset}"
        headers = [(ORIGIN_HEADER, origin.encode()), *trace_headers(record.traceparent)]
        self.send(Topic.REROUTED, key, record.value, headers)
        self.rerouted = True

    def _home(self, key: str) -> int:
        return partition_of(key.encode(), self._partitions)


class Table(ABC):
    """The rows of one partition. If a commit fails the object is dropped, and another restored."""

    @abstractmethod
    def restore(self, key: str, record: ConsumerRecord) -> None:
        """Take in a stored row; a null value deletes. Called in log order, before any input."""

    @abstractmethod
    def apply(self, inputs: Sequence[Input], transaction: Transaction) -> None:
        """Change rows and emit. Called many times in a transaction. No bad input may raise."""

    def store(self, transaction: Transaction) -> None:  # noqa: B027
        """The transaction may be committed now: put any changed rows that are not in it yet."""

    def can_wait(self) -> bool:
        """Whether nobody needs what is uncommitted yet, so that more may be added to it."""
        return False

    def next_due(self, now: Millis) -> Millis | None:
        """When to look at the timers again. At or before `now` only if one is really due."""
        return None

    def fire(self, until: Millis, transaction: Transaction) -> None:  # noqa: B027
        """Fire some or all of the timers due by `until`. Every input until then is applied."""

    def committed(self) -> None:  # noqa: B027
        """The transaction is durable, so it may be counted."""


class Layout(NamedTuple):
    state: Topic
    inputs: tuple[Topic, ...]
    """Records with the same time are taken in this order. To `reroute`, list REROUTED here."""
    timers: bool = False
