"""Collects what the checker judges: the topics, the index, and what outsiders saw."""

import contextlib
import sqlite3
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from aiokafka import AIOKafkaConsumer, TopicPartition

EVENT_TOPICS = (
    "uploads",
    "status",
    "cancels",
    "commands",
    "transitions",
    "deadlines",
    "rejections",
    "internal",
)
TABLE_TOPICS = ("state", "library")


class Record(NamedTuple):
    at: int
    """When Kafka took it, in milliseconds."""
    partition: int
    offset: int
    value: Any
    """The JSON, or None if it is not JSON."""


class Sighting(NamedTuple):
    """What the API showed as a webhook arrived."""

    at: int
    job_id: str
    announced: int
    shown: int
    """The number of the job's latest transition, or 0 if the API knew no such job."""
    published: list[str] | None
    """The jobs whose sets its asset showed. None if that was not asked, or not answered."""


class FullDisk(NamedTuple):
    since: int
    until: int
    upload_status: int


class Rewind(NamedTuple):
    """A rollback, or with no `to` an unpublishing."""

    asked_at: int
    to: str | None
    shown: dict[str, Any]
    """The asset, as the API answered."""
    answers: list[tuple[str, int]]
    """The status of each later request for a link that it was to stop."""


@dataclass
class Deletion:
    asset: str
    asked_at: int
    status: int
    links: list[str]
    """They worked before."""
    answers: list[tuple[str, int]]
    """The status of each later request for one of the links, the asset or one of its jobs."""
    token_answers: list[int] = field(default_factory=list)
    """If its whole account was erased, the status of each later request with that one's token."""


class Use(NamedTuple):
    """Of a link or a token."""

    what: str
    wanted: int
    status: int


@dataclass
class Upgraded:
    since: int = 0
    until: int = 0
    """When no process of 0.1.0 was left, and every role was at work again."""
    uses: list[Use] = field(default_factory=list)


@dataclass
class Evidence:
    workflows: dict[str, dict[str, Any]] = field(default_factory=dict)
    """As the configuration file has them."""
    events: dict[str, list[Record]] = field(default_factory=dict)
    """By topic, committed records only, in order within each partition."""
    tables: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By topic, the last value of each key."""
    asset_rows: list[dict[str, Any]] = field(default_factory=list)
    """Every version of every asset that the library topic still holds."""
    asset_answers: list[dict[str, Any]] = field(default_factory=list)
    job_answers: list[dict[str, Any]] = field(default_factory=list)
    rewinds: list[Rewind] = field(default_factory=list)
    api_outages: list[tuple[int, int]] = field(default_factory=list)
    """From when until when no API process existed."""
    indexed_jobs: dict[str, Any] = field(default_factory=dict)
    indexed_assets: dict[str, Any] = field(default_factory=dict)
    provider_submits: dict[str, int] = field(default_factory=dict)
    provider_still_running: set[str] = field(default_factory=set)
    hooked: list[str] = field(default_factory=list)
    """The workflows whose transitions a webhook receiver was to be told of."""
    webhooks: list[Any] = field(default_factory=list)
    """The transitions that it acknowledged."""
    sightings: list[Sighting] = field(default_factory=list)
    acknowledged: set[tuple[str, int, int]] = field(default_factory=set)
    """The topic, partition and offset that Kafka gave the producers for each record."""
    floods: list[list[str]] = field(default_factory=list)
    """The jobs of each overload."""
    full_disks: list[FullDisk] = field(default_factory=list)
    deletions: list[Deletion] = field(default_factory=list)
    files: set[Path] = field(default_factory=set)
    """All that storage held at the end."""
    upgrade: Upgraded | None = None


def is_asset(key: str) -> bool:
    """The library topic has other rows too."""
    return key[0] not in "/#"


def now() -> int:
    """By the brokers' clock, since they run on this machine."""
    return int(1000 * time.time())


async def read_topics(
    evidence: Evidence, servers: str, prefix: str, partitions: dict[str, int]
) -> None:
    reader = AIOKafkaConsumer(
        bootstrap_servers=servers,
        isolation_level="read_committed",
        max_partition_fetch_bytes=8 * 2**20,
        # The next partition's fetch would otherwise wait for the last one's, which finds nothing.
        fetch_max_wait_ms=20,
    )
    async with reader:
        # Tables first: whatever a row shows then has its cause among the events read after it.
        for topic in TABLE_TOPICS:
            raw = {}
            async for each in _all(reader, prefix, topic, partitions):
                raw[key := each.key.decode()] = each.value
                if topic == "library" and each.value and is_asset(key):
                    evidence.asset_rows.append(_json(each.value))
            evidence.tables[topic] = {key: _json(value) for key, value in raw.items()}
        for topic in reversed(EVENT_TOPICS):
            evidence.events[topic] = [
                Record(each.timestamp, each.partition, each.offset, _json(each.value))
                async for each in _all(reader, prefix, topic, partitions)
            ]


def _opened(file: Path) -> contextlib.closing[sqlite3.Connection]:
    return contextlib.closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", uri=True))


def awaits_a_lease(file: Path) -> bool:
    """A dead worker's cancel is confirmed when its lease runs out, so its row will still change."""
    leased = "executor = 'local' OR executor LIKE 'pull:%'"
    with _opened(file) as index:
        return any(index.execute(f"SELECT 1 FROM jobs WHERE unconfirmed AND ({leased})"))


def read_index(evidence: Evidence, file: Path) -> None:
    with _opened(file) as index:
        jobs = index.execute("SELECT job_id, state, code, unconfirmed FROM jobs")
        evidence.indexed_jobs = {job_id: (*rest,) for job_id, *rest in jobs}
        assets = index.execute("SELECT account, asset, record FROM assets")
        evidence.indexed_assets = {f"{a}/{b}": _json(record) for a, b, record in assets}


async def _all(
    reader: AIOKafkaConsumer, prefix: str, topic: str, partitions: dict[str, int]
) -> Any:
    for number in range(partitions[topic]):
        partition = TopicPartition(f"{prefix}.{topic}", number)
        reader.assign([partition])
        await reader.seek_to_beginning(partition)
        end = (await reader.end_offsets([partition]))[partition]
        while await reader.position(partition) < end:
            for record in (await reader.getmany(timeout_ms=50)).get(partition, ()):
                yield record


def _json(value: bytes | None) -> Any:
    """msgspec shares the keys among records, which halves a long run's memory."""
    try:
        return msgspec.json.decode(value or b"")
    except (ValueError, RecursionError):
        return None
