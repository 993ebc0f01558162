"""Which member of a group gets which partition, and which stands by for it."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from aiokafka.coordinator.assignors.range import RangePartitionAssignor
from aiokafka.coordinator.protocol import (
    ConsumerProtocolMemberAssignment,
    ConsumerProtocolMemberMetadata,
)

from schemas.base import Contract


class Held(Contract):
    """What a member says when it joins."""

    serving: frozenset[int] = frozenset()
    warm: frozenset[int] = frozenset()
    """Partitions whose rows it has followed to their end."""


class Duties(Contract):
    """What a member is told, besides its partitions."""

    stands_by: frozenset[int] = frozenset()
    stands_in: bool = False
    """It was given another's partition, and should join again once that is running."""


def even_shares(members: Iterable[str], count: int) -> list[str]:
    """The member for each partition, as Kafka's range assignor has it."""
    names = sorted(members)
    each, extra = divmod(count, len(names))
    return [name for place, name in enumerate(names) for _ in range(each + (place < extra))]


def owner_and_standby(
    partition: int, count: int, members: Mapping[str, Held]
) -> tuple[str, str | None]:
    """The standby is the member that the partition would go to if its owner were gone.

    A partition that nobody is serving cannot wait for a restore, so a warm member stands in.
    """
    rightful = even_shares(members, count)[partition]
    warm = [name for name in sorted(members) if partition in members[name].warm]
    is_served = any(partition in held.serving for held in members.values())
    if warm and rightful not in warm and not is_served:
        return warm[0], rightful
    others = members.keys() - {rightful}
    return rightful, even_shares(others, count)[partition] if others else None


class OwnerAssignor(RangePartitionAssignor):  # type: ignore[misc]
    """Gives partition n of every topic to one member, however many partitions each topic has.

    A partition p that was added beyond the deployment's count goes with partition p % count.
    """

    def __init__(self, count: int, held: Callable[[], Held] = Held) -> None:
        self._count = count
        self._held = held
        self.duties = Duties()

    def metadata(self, topics: Iterable[str]) -> Any:
        held = self._held().model_dump_json().encode()
        return ConsumerProtocolMemberMetadata(self.version, list(topics), held)

    def assign(self, cluster: Any, members: Mapping[str, Any]) -> Any:
        held = {
            name: Held.model_validate_json(member.user_data or b"{}")
            for name, member in members.items()
        }
        places = [owner_and_standby(number, self._count, held) for number in range(self._count)]
        rightful = even_shares(members, self._count)
        shares = {}
        for name, member in members.items():
            owned = {number for number, (owner, _) in enumerate(places) if owner == name}
            partitions = [
                (topic, [each for each in sorted(real) if each % self._count in owned])
                for topic in sorted(member.subscription)
                if (real := cluster.partitions_for_topic(topic))
            ]
            duties = Duties(
                stands_by=frozenset(n for n, (_, standby) in enumerate(places) if standby == name),
                stands_in=any(rightful[number] != name for number in owned),
            )
            told = duties.model_dump_json().encode()
            shares[name] = ConsumerProtocolMemberAssignment(self.version, partitions, told)
        return shares

    def on_assignment(self, assignment: Any) -> None:
        self.duties = Duties.model_validate_json(assignment.user_data or b"{}")
