"""Turns input records into events, and emissions into records."""

from collections.abc import Callable
from typing import get_args

import msgspec
from pydantic import TypeAdapter, ValidationError
from pydantic_core import from_json, to_json

from processors.lifecycle.arrivals import Arrival, Origin, rejection
from schemas.base import Contract, JobId
from schemas.emissions import (
    CancelCommand,
    DeadlineExpired,
    Duplicate,
    Emission,
    PipelinePublication,
    Publication,
    Reason,
    Rejection,
    Stalled,
    StartCommand,
    Transition,
    asset_key,
)
from schemas.events import DROPPED_IF_BAD, MAX_EVENT_BYTES, Cancel, Status, Upload
from schemas.internal import INTERNAL, AskForResults, EarlierResult, Internal
from schemas.topics import Topic
from streams.kafka.decompression import OVERSIZED
from streams.kafka.headers import trace_headers
from streams.table.logic import Input, Transaction

_READERS: dict[Topic, Callable[[bytes], Upload | Status | Cancel | Internal]] = {
    Topic.UPLOADS: Upload.__pydantic_validator__.validate_json,
    Topic.STATUS: Status.__pydantic_validator__.validate_json,
    Topic.CANCELS: Cancel.__pydantic_validator__.validate_json,
    Topic.INTERNAL: INTERNAL.validate_json,
}

_DROPPABLE = {
    topic: {name for name, field in kind.model_fields.items() if DROPPED_IF_BAD in field.metadata}
    for topic, kind in ((Topic.UPLOADS, Upload), (Topic.STATUS, Status))
}
_WRITERS = {kind: TypeAdapter(kind).serializer.to_json for kind in get_args(Emission)}
_ENCODER = msgspec.json.Encoder()

_TOPICS: dict[type[Emission], Topic] = {
    StartCommand: Topic.COMMANDS,
    CancelCommand: Topic.COMMANDS,
    Transition: Topic.TRANSITIONS,
    DeadlineExpired: Topic.DEADLINES,
    Stalled: Topic.DEADLINES,
    Rejection: Topic.REJECTIONS,
}

_MOST_FAULTS = 5


class _Addressed(Contract):
    job_id: JobId


def read(record: Input, origin: Origin) -> Arrival | Rejection:
    value = record.value
    if value is None:
        return rejection(Reason.MALFORMED, None, origin, "value: null")
    if value is OVERSIZED:
        return rejection(Reason.MALFORMED, None, origin, "record: does not decompress within 4 MiB")
    if len(value) > MAX_EVENT_BYTES:
        return rejection(Reason.MALFORMED, None, origin, "value: larger than 256 KiB")
    try:
        return Arrival(_READERS[record.topic](value), record.at, origin, record.traceparent)
    except ValidationError as error:
        faulty = {str(next(iter(fault["loc"]), "")) for fault in error.errors(include_url=False)}
        if not faulty <= _DROPPABLE.get(record.topic, set()):
            return rejection(Reason.MALFORMED, _job_id_in(value), origin, _describe(error))
    event = _READERS[record.topic](to_json(from_json(value), exclude=faulty))
    return Arrival(event, record.at, origin, record.traceparent, tuple(sorted(faulty)))


def write(emission: Emission, traceparent: str | None, transaction: Transaction) -> None:
    if type(emission) is Transition:
        # Four times as quick as pydantic. It knows no aliases, but no value has a bare quote.
        value = _ENCODER.encode(emission).replace(b',"from_":', b',"from":', 1)
    elif type(emission) is Duplicate:
        return
    else:
        value = _WRITERS[type(emission)](emission)
    headers = trace_headers(traceparent)
    if topic := _TOPICS.get(type(emission)):
        transaction.emit(topic, emission.job_id, value, headers)
    elif isinstance(emission, Publication | PipelinePublication):
        key = asset_key(emission.account, emission.asset)
        transaction.send(Topic.PUBLICATIONS, key, value, headers)
    elif isinstance(emission, AskForResults | EarlierResult):
        transaction.send(Topic.INTERNAL, emission.job_id, value, headers)


def _job_id_in(value: bytes) -> str | None:
    try:
        return _Addressed.model_validate_json(value).job_id
    except ValidationError:
        return None


def _describe(error: ValidationError) -> str:
    """Our own field names and pydantic's fixed wording: nothing from the payload."""
    faults = []
    for fault in error.errors(include_url=False, include_input=False)[:_MOST_FAULTS]:
        # The branches of a union also appear in a path, under names that are not identifiers.
        path = [str(part) for part in fault["loc"] if isinstance(part, int) or part.isidentifier()]
        quotes_input = fault["type"] == "union_tag_invalid"
        message = "unknown type" if quotes_input else fault["msg"].removeprefix("Value error, ")
        faults.append(f"{'.'.join(path) or 'value'}: {message}")
    return "; ".join(faults)
