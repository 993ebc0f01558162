"""The job table of one partition: `decide`, between the codec and the stored rows."""

import secrets
from collections.abc import Callable, Sequence
from contextlib import suppress

import structlog
from aiokafka import ConsumerRecord
from msgspec.structs import replace

from processors.lifecycle.arrivals import Arrival, Decision, Emitted, Row, TimePassed, rejected
from processors.lifecycle.decide import give_up
from processors.lifecycle.family import Change, Partition, decide_all, follow
from processors.table import codec
from processors.table.excess import Excess
from processors.table.library_news import News, news_of, tell_library
from processors.table.row_store import RowStore
from schemas.base import Millis
from schemas.catalog import Catalog
from schemas.emissions import Reason, Rejection, StartCommand, Transition
from schemas.events import Upload
from schemas.locations import in_full
from schemas.settings.kafka import KafkaSettings
from schemas.stored.job import Job
from schemas.topics import Topic
from streams.table.logic import Input, Layout, Table, Transaction
from streams.telemetry.tracing import exporting

log = structlog.get_logger()

LAYOUT = Layout(
    state=Topic.STATE,
    inputs=(Topic.UPLOADS, Topic.STATUS, Topic.CANCELS, Topic.INTERNAL, Topic.REROUTED),
    timers=True,
)
_TIMERS_PER_TRANSACTION = 1000
_PARSED_ROWS = 20_000
"""For all partitions together."""

_ROUTINE = (Transition, StartCommand)
_ID_BYTES = 16
_MOST_WAITING = 250

_Outcome = list[tuple[Change, News]]

Observer = Callable[[Sequence[Decision]], None]
"""Is told, after each commit, of its decisions. Routine ones are left out unless we are tracing."""


class JobTable(Table):
    def __init__(
        self, kafka: KafkaSettings, catalog: Catalog, partitions: int, observer: Observer
    ) -> None:
        self._topics = {topic: kafka.topic(topic) for topic in LAYOUT.inputs}
        self._catalog = catalog
        self._observer = observer
        self._changed: dict[str, Row] = {}
        self._to_observe: list[Decision] = []
        self._excess = Excess()
        self._waiting = 0
        """How many of the open transaction's decisions nobody needs yet."""
        self._is_needed = False
        self.row_store = RowStore(catalog, _PARSED_ROWS // partitions)

    def restore(self, key: str, record: ConsumerRecord) -> None:
        self.row_store.restore(key, record)

    def apply(self, inputs: Sequence[Input], transaction: Transaction) -> None:
        changed, row_store, partition = self._changed, self.row_store, self._partition(transaction)
        for record in inputs:
            origin = (self._topics[record.topic], record.partition, record.offset)
            arrival = codec.read(record, origin)
            if isinstance(arrival, Rejection):
                self._emit(None, [(arrival, record.traceparent)], transaction)
                continue
            job_id = arrival.event.job_id
            if job_id not in changed and job_id not in row_store and not transaction.owns(job_id):
                transaction.reroute(job_id, record)
                continue
            try:
                if type(arrival.event) is Upload and arrival.event.source:
                    arrival = _with_full_source(arrival, arrival.event, self._catalog.storage_url)
                now = max(transaction.now, arrival.at)
                outcome = _with_news(decide_all(partition, job_id, arrival, now))
            except Exception:
                # A fault of ours, but it must cost one record and not the partition.
                log.exception("event_not_applied", job_id=job_id)
                refused = rejected(arrival, Reason.MALFORMED, "could not be applied")
                self._emit(None, [refused], transaction)
                continue
            self._take(outcome, transaction)

    def store(self, transaction: Transaction) -> None:
        # A row that several of a transaction's inputs change is parsed once, and stored once.
        for job_id, row in self._changed.items():
            self.row_store.put(job_id, row, transaction)
        self._changed.clear()

    def can_wait(self) -> bool:
        return not self._is_needed and 0 < self._waiting < _MOST_WAITING

    def next_due(self, now: Millis) -> Millis | None:
        return self.row_store.timers.next_due(now)

    def fire(self, until: Millis, transaction: Transaction) -> None:
        row_store, partition = self.row_store, self._partition(transaction)
        for _ in range(_TIMERS_PER_TRANSACTION):
            if (job_id := row_store.timers.pop(until)) is None:
                return
            was_due = row_store.due(job_id)
            if (outcome := self._time_passed(partition, job_id, until, transaction.now)) is None:
                continue
            self._take(outcome, transaction)
            if job_id not in self._changed:
                self._changed[job_id] = row_store.get(job_id)  # Its stored due time was wrong.
            self.store(transaction)
            if (due := row_store.due(job_id)) and was_due and due >= was_due:
                row_store.timers.add(job_id, due)

    def committed(self) -> None:
        decisions, self._to_observe = self._to_observe, []
        self._waiting, self._is_needed = 0, False
        self._observer(decisions)

    def _partition(self, transaction: Transaction) -> Partition:
        def row(job_id: str) -> Row:
            return self._changed[job_id] if job_id in self._changed else self.row_store.get(job_id)

        def new_id() -> str:
            while not transaction.owns(job_id := secrets.token_hex(_ID_BYTES)):
                pass
            return job_id

        return Partition(row, new_id, self._catalog)

    def _time_passed(
        self, partition: Partition, job_id: str, until: Millis, now: Millis
    ) -> _Outcome | None:
        """A fault of ours must cost one job, and not the role at every restart.

        An open job is failed. Any other row is left as it is, with its timer off until a restart.
        """
        try:
            return _with_news(decide_all(partition, job_id, TimePassed(until), now))
        except Exception:
            log.exception("timer_not_applied", job_id=job_id)
        with suppress(Exception):
            if isinstance(row := partition.row(job_id), Job) and not row.ended:
                return _with_news(follow(partition, job_id, row, give_up(row, now), now, now))
        return None

    def _take(self, outcome: _Outcome, transaction: Transaction) -> None:
        for change, news in outcome:
            if self._excess.has(change, transaction.now):
                self._waiting += 1
            else:
                self._is_needed = True
            self._emit(change.after, change.emitted, transaction)
            if change.after is not change.before:
                self._changed[change.job_id] = change.after
            if news:
                tell_library(news, change.job_id, transaction)

    def _emit(self, row: Row, emitted: list[Emitted], transaction: Transaction) -> None:
        # Keeping every decision until the commit would push the next ones out of the CPU's cache.
        observed = bool(emitted) and exporting()
        for emission, traceparent in emitted:
            codec.write(emission, traceparent, transaction)
            observed = observed or type(emission) not in _ROUTINE
        if observed:
            self._to_observe.append((row, emitted))


def _with_news(changes: list[Change]) -> _Outcome:
    return [(each, news_of(each)) for each in changes]


def _with_full_source(arrival: Arrival, upload: Upload, storage_url: str) -> Arrival:
    """A producer may pass on the `source` that the API gave to an account."""
    full = in_full(upload.source, storage_url)
    if full == upload.source:
        return arrival
    return replace(arrival, event=upload.model_copy(update={"source": full}))
