"""What a derived processor implements, and what it is handed."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from aiokafka import ConsumerRecord

from schemas.topics import Topic


class Partition(NamedTuple):
    topic: Topic
    number: int


class Bounds(NamedTuple):
    """A partition's offsets at the moment it was assigned."""

    start: int
    end: int
    committed: int | None


class Batch(NamedTuple):
    """Consecutive committed records of one partition. A quiet one gets empty batches."""

    partition: Partition
    records: Sequence[ConsumerRecord]
    start: int
    """The `position` of the batch before, or where reading began."""
    position: int
    """The next offset to read. Commit markers take offsets, so it may be past the last record."""
    caught_up: bool
    """Nothing more was committed to the partition when this was fetched."""


class Rewind(Exception):
    """Raised by a handler to drop what has been fetched, and be assigned afresh."""


class Processor(ABC):
    """Calls never overlap. Partition n of every topic goes to the same process."""

    topics: tuple[Topic, ...]

    async def assigned(self, partitions: Mapping[Partition, Bounds]) -> Mapping[Partition, int]:
        """Say where to read from. Any left out resume at the group's offset, or at their start."""
        return {}

    async def revoked(self) -> None:
        """Every partition has been taken away. Some may come back in the next `assigned`."""
        return

    @abstractmethod
    async def handle(self, batch: Batch) -> None:
        """Called at least once for each batch, and again for as long as it raises."""
