"""Writes a batch's rows and its position in one transaction."""

from collections.abc import Callable, Mapping
from functools import partial

import sqlalchemy as sa
import structlog
from aiokafka import ConsumerRecord

from processors.index import rows, tables
from processors.index.holdings import INDEXED_KEYS, holding_row
from processors.index.migrate import migrate
from processors.index.rows import SqlRow
from processors.index.stored_policies import StoredPolicies
from processors.index.tables import NOW, positions
from processors.index.upsert import upsert
from schemas.access import TOKEN_KEY
from schemas.holdings import HOLDING_KEY
from schemas.settings.root import Settings
from schemas.stored.policy import PolicySnapshot
from schemas.stored.rows import DELETED_START, POLICY_KEY
from schemas.topics import Topic
from streams.reading.follower import Batch, Bounds, Partition

log = structlog.get_logger()

REJECTIONS_PER_JOB = 20
_DAY_MILLIS = 86_400_000
# Kafka drops a deletion after a day by default. An index away for longer may have missed some.
_LONGEST_ABSENCE_MILLIS = _DAY_MILLIS
_MOVE = positions.update().where(
    positions.c.topic == sa.bindparam("of_topic"),
    positions.c.partition == sa.bindparam("number"),
    positions.c.position == sa.bindparam("start"),
)
_MOVE_TO_END = _MOVE.values(current_at=NOW)
_EXPIRE_REJECTIONS = tables.rejections.delete().where(
    tables.rejections.c.partition == sa.bindparam("number"),
    tables.rejections.c.at < NOW - sa.bindparam("retention"),
)


class StalePosition(Exception):
    """The stored position is not where the batch starts, so nothing was written."""


class Writer:
    """Its methods block."""

    def __init__(self, engine: sa.Engine, settings: Settings) -> None:
        self._engine = engine
        self._settings = settings
        self._policies: dict[str, PolicySnapshot] = {}

    def resume(self, assigned: Mapping[Partition, Bounds]) -> dict[Partition, int]:
        migrate(self._engine)
        with self._engine.begin() as connection:
            return {each: self._resume(connection, each, assigned[each]) for each in assigned}

    def _resume(self, connection: sa.Connection, partition: Partition, bounds: Bounds) -> int:
        topic, number = partition
        bare_name = self._settings.kafka.topic(topic)
        name = f"{bare_name}:{bounds.topic_id}" if bounds.topic_id else bare_name
        absence = (NOW - positions.c.current_at).label("absence")
        stored = connection.execute(sa.select(positions, absence).where(_at(partition))).first()
        if (
            stored is not None
            and stored.topic_name in (name, bare_name)
            and bounds.start <= stored.position <= bounds.end
            and (stored.absence or 0) < _LONGEST_ABSENCE_MILLIS
        ):
            connection.execute(positions.update().where(_at(partition)).values(topic_name=name))
            return int(stored.position)
        log.info("rebuilding", topic=topic, partition=number, records=bounds.end - bounds.start)
        fresh = {"topic_name": name, "position": bounds.start, "current_at": None}
        upsert(connection, positions, [{"topic": topic.value, "partition": number, **fresh}])
        table = tables.FILLED_FROM[topic]
        connection.execute(table.delete().where(table.c.partition == number))
        if (also := tables.ALSO_FILLED_FROM.get(topic)) is not None:
            connection.execute(also.delete().where(also.c.partition == number))
        return bounds.start

    def write(self, batch: Batch) -> None:
        step = {
            "of_topic": batch.partition.topic.value,
            "number": batch.partition.number,
            "start": batch.start,
            "position": batch.position,
        }
        with self._engine.begin() as connection:
            # Fences a former owner, and notices a database that was deleted.
            if not connection.execute(_MOVE_TO_END if batch.caught_up else _MOVE, step).rowcount:
                raise StalePosition
            match batch.partition.topic:
                case Topic.REJECTIONS:  # They expire even if none come.
                    self._write_rejections(connection, batch)
                case _ if not batch.records:
                    pass
                case Topic.STATE:
                    self._write_jobs(connection, batch)
                case Topic.LIBRARY:
                    _write_assets(connection, batch)
                case Topic.ACCESS:
                    _write_tokens(connection, batch)

    def _write_jobs(self, connection: sa.Connection, batch: Batch) -> None:
        latest = _latest(batch)
        new_policies = [
            {"terms_id": key.removeprefix(POLICY_KEY), "record": record.value}
            for key, record in latest.items()
            if key.startswith(POLICY_KEY) and record.value
        ]
        upsert(connection, tables.terms, new_policies)
        policies = StoredPolicies(connection, self._policies)
        written, gone = [], []
        for key, record in latest.items():
            if "/" in key:
                continue
            if row := _row(record, lambda value: rows.job_row(value, policies)):
                row["revision"] = record.offset
                written.append(row)
            else:
                gone.append(key)
        _delete(connection, batch, gone)
        _write_deleted_jobs(connection, batch, latest)
        upsert(connection, tables.jobs, written)

    def _write_rejections(self, connection: sa.Connection, batch: Batch) -> None:
        table = tables.rejections
        written = [
            row | {"position": record.offset, "at": record.timestamp}
            for record in batch.records
            if (row := _row(record, rows.rejection_row))
        ]
        upsert(connection, table, written)
        if written:
            here = table.c.partition == batch.partition.number
            of_job = here & (table.c.job_id == sa.bindparam("job"))
            newest_first = (
                sa.select(table.c.position).where(of_job).order_by(table.c.position.desc())
            )
            last_kept = newest_first.offset(REJECTIONS_PER_JOB - 1).limit(1).scalar_subquery()
            surplus = table.delete().where(of_job, table.c.position < last_kept)
            connection.execute(
                surplus, [{"job": job} for job in {row["job_id"] for row in written}]
            )
        retention = round(self._settings.retention_days * _DAY_MILLIS)
        connection.execute(
            _EXPIRE_REJECTIONS, {"number": batch.partition.number, "retention": retention}
        )


def _write_deleted_jobs(
    connection: sa.Connection, batch: Batch, latest: dict[str, ConsumerRecord]
) -> None:
    written = [
        {"job_id": key, "partition": record.partition, "revision": record.offset}
        for key, record in latest.items()
        if "/" not in key and record.value and record.value.startswith(DELETED_START)
    ]
    # After compaction, a new job's row may be all that is left to say that the id is free again.
    table = tables.deleted_jobs
    if connection.scalar(sa.select(table.c.job_id).limit(1)):
        _delete(connection, batch, list(latest), table)
    upsert(connection, table, written)


def _write_assets(connection: sa.Connection, batch: Batch) -> None:
    table, latest = tables.assets, _latest(batch)
    found = {
        key: _row(record, rows.asset_row)
        for key, record in latest.items()
        if not key.startswith(("/", HOLDING_KEY))
    }
    names = (key.partition("/") for key, row in found.items() if not row and "\0" not in key)
    if gone := [{"owner": account, "name": asset} for account, _, asset in names]:
        named = table.c.account == sa.bindparam("owner"), table.c.asset == sa.bindparam("name")
        connection.execute(table.delete().where(*named), gone)
    upsert(connection, table, [row for row in found.values() if row])
    held = {
        key: _row(record, partial(holding_row, key))
        for key, record in latest.items()
        if key.startswith(INDEXED_KEYS)
    }
    _delete(connection, batch, [key for key, row in held.items() if not row], tables.holdings)
    upsert(connection, tables.holdings, [row for row in held.values() if row])


def _write_tokens(connection: sa.Connection, batch: Batch) -> None:
    found = {
        key.removeprefix(TOKEN_KEY): _row(record, rows.token_row)
        for key, record in _latest(batch).items()
        if key.startswith(TOKEN_KEY)
    }
    _delete(connection, batch, [id_ for id_ in found if not found[id_]])
    upsert(connection, tables.tokens, [row for row in found.values() if row])


def _latest(batch: Batch) -> dict[str, ConsumerRecord]:
    return {(record.key or b"").decode(errors="replace"): record for record in batch.records}


def _row(record: ConsumerRecord, parse: Callable[[bytes], SqlRow | None]) -> SqlRow | None:
    try:
        row = parse(record.value) if record.value else None
    except ValueError:
        log.error("unreadable", topic=record.topic, partition=record.partition, at=record.offset)
        return None
    if row:
        row["partition"], row["record"] = record.partition, record.value
    return row


def _delete(
    connection: sa.Connection, batch: Batch, gone: list[str], table: sa.Table | None = None
) -> None:
    table = tables.FILLED_FROM[batch.partition.topic] if table is None else table
    (key,) = table.primary_key
    here = table.c.partition == batch.partition.number
    # PostgreSQL refuses a NUL even in a comparison.
    if keys := [{"gone": each} for each in gone if each.isprintable()]:
        connection.execute(table.delete().where(key == sa.bindparam("gone"), here), keys)


def _at(partition: Partition) -> sa.ColumnElement[bool]:
    return (positions.c.topic == partition.topic.value) & (
        positions.c.partition == partition.number
    )
