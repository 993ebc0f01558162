"""What a running role is given, and how its health follows from its partitions."""

import asyncio
import time
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from enum import StrEnum, auto

import structlog
from aiokafka import AIOKafkaConsumer, TopicPartition
from prometheus_client import CollectorRegistry

from schemas.topics import Topic

log = structlog.get_logger()

_REPORT_SECONDS = 0.05
_SETTLED_REPORT_SECONDS = 1


class OutOfReach(StrEnum):
    """Why the records of a topic may be neither applied nor rejected."""

    MISSING = auto()
    TOO_FEW_PARTITIONS = auto()
    UNSAFE_SETTINGS = auto()
    STRAY_RECORDS = auto()
    """In a partition that was added to a topic which only onetake should write."""


@dataclass
class Assignment:
    """One partition that this process serves, and how that is going."""

    partition: int
    promoted: asyncio.Event = field(default_factory=asyncio.Event)
    """Until it is set we are a standby, and another process owns the partition."""
    warm: bool = False
    """As a standby, we have caught up with the owner."""
    ready: bool = False
    lag: int = 0
    last_beat: float = field(default_factory=time.monotonic)
    last_progress: float = field(default_factory=time.time)
    passed_on: dict[TopicPartition, int] = field(default_factory=dict)
    """How far a table has rerouted what was misplaced. The rest may not be committed yet."""
    positions: dict[TopicPartition, int] = field(default_factory=dict)
    """How far it has finished with each topic. Published as the group's offsets."""
    on_moved: Callable[[], None] = lambda: None
    """Called when `finished_until` has changed the positions."""
    lost_at: float | None = None
    """When the group gave the partition to another process."""
    rebalances: int = 0
    """In any of them, another process may have had the partition without our knowing."""
    on_doubt: Callable[[], None] = lambda: None
    """Called when it is lost, and after each rebalance."""

    def beat(self) -> None:
        self.last_beat = time.monotonic()

    def finished_until(self, positions: dict[TopicPartition, int]) -> None:
        if positions != self.positions:
            self.positions = positions
            self.on_moved()

    def polled(self, consumer: AIOKafkaConsumer, partitions: Iterable[TopicPartition]) -> None:
        """An empty poll is progress only if the broker answered it."""
        self.beat()
        if answered_at := min(consumer.last_poll_timestamp(each) or 0 for each in partitions):
            self.last_progress = answered_at / 1000


@dataclass
class Role:
    """Every role is `async def run(settings: Settings, role: Role) -> None`."""

    name: str
    partitions: int
    """The deployment's count. A topic may have gained more, but no key is owned there."""
    registry: CollectorRegistry = field(default_factory=CollectorRegistry)
    stopping: asyncio.Event = field(default_factory=asyncio.Event)
    """Set on SIGTERM. The role hands over its work and returns."""
    ready: bool = False
    """The role has caught up and is at work."""
    owned: int = 0
    """How many of the partitions this process serves, if it shares them through `Group`."""
    lag: int = 0
    """Records written for this process that it has not handled yet."""
    out_of_reach: dict[OutOfReach, set[Topic]] = field(default_factory=dict)
    """While it holds a topic the role is not ready, though it does what it can."""
    last_beat: float = field(default_factory=time.monotonic)
    last_progress: float = field(default_factory=time.time)

    def seconds_to_report(self, *, rebalancing: bool = False) -> float:
        """How soon to `report` again: at leisure, once the role is ready and has caught up."""
        is_settled = self.ready and not (self.lag or rebalancing)
        return _SETTLED_REPORT_SECONDS if is_settled else _REPORT_SECONDS

    def beat(self) -> None:
        """The main loop has turned, if only to retry. Without beats a role is not live."""
        self.last_beat = time.monotonic()

    def progressed(self) -> None:
        """The role has handled records, or has made sure that there are none to handle."""
        self.beat()
        self.last_progress = time.time()

    def report(self, assignments: Collection[Assignment], *, rebalancing: bool) -> None:
        """A role is as healthy as its worst partition. A rebalance leaves readiness as it was."""
        self.owned = sum(each.lost_at is None for each in assignments)
        self.lag = sum(each.lag for each in assignments)
        self.last_beat = min((each.last_beat for each in assignments), default=time.monotonic())
        if not rebalancing:
            self.ready = all(each.ready for each in assignments)
            progress = (each.last_progress for each in assignments)
            self.last_progress = min(progress, default=time.time())

    def report_out_of_reach(self, reason: OutOfReach, topics: set[Topic]) -> None:
        for topic in topics - self.out_of_reach.get(reason, set()):
            log.error("topic_out_of_reach", topic=topic, reason=reason)
        self.out_of_reach[reason] = topics

    def report_outage(self) -> None:
        """Without Kafka a role is not ready. It is live, since a restart would not help."""
        self.ready = False
        self.beat()
