"""What `decide` takes and gives."""

from typing import NamedTuple

from msgspec import Struct

from schemas.base import Millis
from schemas.emissions import Emission, Reason, Rejection
from schemas.events import Cancel, Status, Upload
from schemas.internal import Internal
from schemas.stored.job import EarlyEvents, Job, Settled

Row = Job | EarlyEvents | Settled | None
Origin = tuple[str, int, int]
"""The topic, partition and offset at which a record first reached Kafka."""


class Arrival(Struct, frozen=True):
    """An event, and the moment at which Kafka took it."""

    event: Upload | Status | Cancel | Internal
    at: Millis
    origin: Origin
    traceparent: str | None = None
    dropped: tuple[str, ...] = ()
    """Fields that were left out of the event, because they were of the wrong type or size."""


class TimePassed(NamedTuple):
    """Every event that reached Kafka by this time has been applied."""

    until: Millis


Emitted = tuple[Emission, str | None]
"""An emission, and the `traceparent` that it carries."""

Decision = tuple[Row, list[Emitted]]


def rejection(reason: Reason, job_id: str | None, origin: Origin, detail: str) -> Rejection:
    topic, partition, offset = origin
    return Rejection(
        reason=reason, job_id=job_id, topic=topic, partition=partition, offset=offset, detail=detail
    )


def rejected(arrival: Arrival, reason: Reason, detail: str) -> Emitted:
    return rejection(reason, arrival.event.job_id, arrival.origin, detail), arrival.traceparent
