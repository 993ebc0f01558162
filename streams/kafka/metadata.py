"""Version 10 of Kafka's metadata request, the first with topic ids. aiokafka stops short of it."""

from functools import cached_property, lru_cache
from io import BytesIO
from typing import Any

from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.metadata import MetadataRequest_v4
from aiokafka.protocol.types import (
    Boolean,
    CompactArray,
    CompactString,
    Int16,
    Int32,
    Int64,
    Schema,
    TaggedFields,
)

NO_ID = (0, 0)

_TEXT = CompactString("utf-8")
_UUID = Schema(("high", Int64), ("low", Int64))
_TAGS = ("tags", TaggedFields)


class _Response10(Response):  # type: ignore[misc]
    API_KEY = 3
    API_VERSION = 10
    SCHEMA = Schema(
        ("throttle_time_ms", Int32),
        (
            "brokers",
            CompactArray(("id", Int32), ("host", _TEXT), ("port", Int32), ("rack", _TEXT), _TAGS),
        ),
        ("cluster_id", _TEXT),
        ("controller_id", Int32),
        (
            "topics",
            CompactArray(
                ("error_code", Int16),
                ("topic", _TEXT),
                ("topic_id", _UUID),
                ("is_internal", Boolean),
                (
                    "partitions",
                    CompactArray(
                        ("error_code", Int16),
                        ("partition", Int32),
                        ("leader", Int32),
                        ("leader_epoch", Int32),
                        ("replicas", CompactArray(Int32)),
                        ("isr", CompactArray(Int32)),
                        ("offline_replicas", CompactArray(Int32)),
                        _TAGS,
                    ),
                ),
                ("authorized_operations", Int32),
                _TAGS,
            ),
        ),
        ("authorized_operations", Int32),
        _TAGS,
    )

    @classmethod
    def decode(cls, data: BytesIO) -> Any:
        return cls._decoded(data.read())

    @classmethod
    @lru_cache(maxsize=4)
    def _decoded(cls, data: bytes) -> Any:
        """Every role keeps asking, and nearly always gets the same answer."""
        return super().decode(data)

    def to_object(self) -> Any:
        return self._as_object

    @cached_property
    def _as_object(self) -> Any:
        return super().to_object()


class _Request10(RequestStruct):  # type: ignore[misc]
    API_KEY = 3
    API_VERSION = 10
    FLEXIBLE_VERSION = True
    RESPONSE_TYPE = _Response10
    SCHEMA = Schema(
        ("topics", CompactArray(("topic_id", _UUID), ("topic", _TEXT), _TAGS)),
        ("allow_auto_topic_creation", Boolean),
        ("include_cluster_authorized_operations", Boolean),
        ("include_topic_authorized_operations", Boolean),
        _TAGS,
    )


class DescribeTopics(Request[MetadataRequest_v4 | _Request10]):  # type: ignore[misc]
    """Creates nothing. A broker older than Kafka 2.8 answers without ids."""

    API_KEY = 3

    def __init__(self, names: list[str]) -> None:
        self._names = names

    def build(self, version: Any) -> Any:
        if version is _Request10:
            return version([(NO_ID, name, {}) for name in self._names], False, False, False, {})
        return version(self._names, False)
