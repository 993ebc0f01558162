"""The library as a table on Kafka's transactions."""

import time
from collections.abc import Sequence

import structlog
from aiokafka import ConsumerRecord
from pydantic import ValidationError

from processors.library.decide import decide
from processors.library.rows import Outgoing, Rows
from schemas.asset_events import AssetEvent, asset_event_in
from schemas.base import Millis, to_millis
from schemas.emissions import PipelinePublication, Publication, Reason, Rejection, asset_key
from schemas.holdings import HOLDING_KEY, Erasure, Removal, dump_holding, load_holding
from schemas.internal import Delete
from schemas.library_inputs import LIBRARY_INPUT, EraseAssets, Rollback, key_of
from schemas.settings.root import Settings
from schemas.stored.rows import UnknownFormat
from schemas.topics import Topic
from streams.kafka.headers import trace_headers
from streams.table.logic import Input, Layout, Table, Transaction
from streams.telemetry.tracing import record_span

log = structlog.get_logger()

_Move = Publication | PipelinePublication | Rollback

LAYOUT = Layout(state=Topic.LIBRARY, inputs=(Topic.PUBLICATIONS,))


class LibraryTable(Table):
    def __init__(self, settings: Settings, partition: int, partitions: int) -> None:
        self._settings = settings
        self._partitions = partitions
        self.rows = Rows(partition)
        self.pending: dict[str, Removal | Erasure] = {}
        """As committed, by key."""
        self._clock_offset = time.time() - time.monotonic()
        self._applied: list[tuple[Input, _Move, bool]] = []

    def restore(self, key: str, record: ConsumerRecord) -> None:
        if not key.startswith(HOLDING_KEY):
            self.rows.restore_asset(key, record.value)
            return
        try:
            row = load_holding(record.value) if record.value else None
        except ValueError:
            raise UnknownFormat from None
        self.rows.restore(key, row)
        self._note_if_pending(key, row)

    def apply(self, inputs: Sequence[Input], transaction: Transaction) -> None:
        self._clock_offset = (inputs[-1].at + 1) / 1000 - time.monotonic()
        for record in inputs:
            try:
                if asset_event_in(record.value):
                    continue
                event = LIBRARY_INPUT.validate_json(record.value or b"")
            except ValidationError:
                self._reject(record, transaction, "not a record that the library takes")
                continue
            key = key_of(event)
            if key and (key.startswith(("/", HOLDING_KEY)) or not transaction.owns(key)):
                self._reject(record, transaction, "key: not the asset's or the account's")
                continue
            moved = decide(self.rows, event, record.at, self._settings)
            if isinstance(event, _Move):
                self._applied.append((record, event, moved))
            for each in self.rows.outgoing:
                self._send(each, record.traceparent, transaction)
            self.rows.outgoing.clear()

    def now(self) -> Millis:
        """The broker's time or earlier, once there has been an input."""
        return to_millis(time.monotonic() + self._clock_offset)

    def store(self, transaction: Transaction) -> None:
        for key, row in self.rows.changed.items():
            transaction.put(key, row if isinstance(row, bytes | None) else dump_holding(row))

    def committed(self) -> None:
        for key, row in self.rows.changed.items():
            self._note_if_pending(key, row)
        self.rows.changed.clear()
        for record, event, moved in self._applied:
            log.info(f"library_{event.type}", job_id=event.job_id, moved=moved)
            times = record.at * 1_000_000, time.time_ns()
            record_span(event.type, record.traceparent, event.job_id, *times, {"moved": moved})
        self._applied.clear()

    def _note_if_pending(self, key: str, row: object) -> None:
        if isinstance(row, Removal | Erasure):
            self.pending[key] = row
        else:
            self.pending.pop(key, None)

    def _send(self, record: Outgoing, traceparent: str | None, transaction: Transaction) -> None:
        value = record.model_dump_json(exclude_none=True).encode()
        headers = trace_headers(traceparent)
        if isinstance(record, Delete):
            transaction.send(Topic.INTERNAL, record.job_id, value, headers)
        elif isinstance(record, AssetEvent):
            key = asset_key(record.account, record.asset)
            transaction.send(Topic.PUBLICATIONS, key, value, headers)
        elif isinstance(record, EraseAssets) and not record.resumed:
            for partition in range(self._partitions):
                transaction.records[Topic.PUBLICATIONS, partition].append((None, value, headers))
        elif key := key_of(record):
            transaction.send(Topic.PUBLICATIONS, key, value, headers)
        else:
            transaction.emit(Topic.PUBLICATIONS, None, value, headers)

    def _reject(self, record: Input, transaction: Transaction, detail: str) -> None:
        rejection = Rejection(
            reason=Reason.MALFORMED,
            job_id=None,
            topic=self._settings.kafka.topic(record.topic),
            partition=record.partition,
            offset=record.offset,
            detail=detail,
        )
        headers = trace_headers(record.traceparent)
        transaction.emit(Topic.REJECTIONS, None, rejection.model_dump_json().encode(), headers)
