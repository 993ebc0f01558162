"""onetake's own codec, `decide` and rows, on Quix Streams in exactly-once mode.

Arguments: bootstrap servers, topic prefix, commit interval in milliseconds, state folder.
It is given one topic that is already in order. It runs no timers and keeps no metrics.
"""

import gc
import sys
from collections import OrderedDict

from quixstreams import Application, State
from quixstreams.state.memory import MemoryStore

from benchmarks.workload import CONFIG
from processors.lifecycle.decide import decide
from processors.table import codec
from processors.table.row_store import is_settled
from schemas.catalog import Catalog
from schemas.settings.root import Settings
from schemas.stored.job import Settled
from schemas.stored.rows import dump_row, load_row
from schemas.topics import Topic
from streams.table.logic import Input

KINDS = {topic.encode(): topic for topic in (Topic.UPLOADS, Topic.STATUS, Topic.CANCELS)}
PARSED_ROWS = 20_000


def application(servers: str, group: str, commit_millis: int, folder: str) -> Application:
    for_throughput = commit_millis >= 100
    quick = {"retry.backoff.ms": 1, "socket.nagle.disable": True}
    return Application(
        broker_address=servers,
        consumer_group=group,
        auto_offset_reset="earliest",
        processing_guarantee="exactly-once",
        commit_interval=commit_millis / 1000,
        # It can commit only between two polls. With no interval it commits after every record.
        consumer_poll_timeout=min(0.1, commit_millis / 1000) or 0.1,
        state_dir=folder,
        producer_extra_config={
            **quick,
            "linger.ms": 100 if for_throughput else 0,
            # Spares a Python call for each record. Only a store on disk needs those offsets.
            "delivery.report.only.error": True,
        },
        consumer_extra_config={**quick, "fetch.queue.backoff.ms": 10},
        broker_availability_timeout=0,  # Spares two checks for each record.
        loglevel="WARNING",
    )


class Output:
    """Takes the place of our transaction, for `codec.write`."""

    def __init__(self, app: Application, prefix: str) -> None:
        self._names = {topic: f"{prefix}.{topic}" for topic in Topic}
        # Straight to the application's transactional producer: `to_topic` would copy each value
        # for every branch.
        self._produce = app._producer.produce

    def emit(self, topic: Topic, key: str, value: bytes, headers: list) -> None:
        self._produce(self._names[topic], value, key, headers)


def main(servers: str, prefix: str, commit_millis: str, folder: str) -> None:
    gc.set_threshold(200_000)
    catalog = Catalog(Settings.model_validate(CONFIG))
    policy = catalog.policy(None, "bench")
    policies = {policy.id: policy}
    app = application(servers, prefix, int(commit_millis), folder)
    events = app.topic(f"{prefix}.uploads", value_deserializer="bytes")
    output, origin = Output(app, prefix), (events.name, 0, 0)
    # With several processes, this would have to be emptied when partitions move.
    parsed = OrderedDict()

    def apply(value: bytes, key: bytes, at: int, headers: list, state: State) -> None:
        row = parsed.get(key)
        if row is None and (stored := state.get_bytes(b"row")):
            row = load_row(stored, policies)
        arrival = codec.read(Input(at, KINDS[headers[0][1]], 0, 0, value, None), origin)
        decided, emitted = decide(row, arrival, at, catalog)
        if decided is not row:
            state.set_bytes(b"row", dump_row(decided))
            parsed[key] = Settled(decided.fingerprint) if is_settled(decided) else decided
            parsed.move_to_end(key)
            if len(parsed) > PARSED_ROWS:
                parsed.popitem(last=False)
        for emission, traceparent in emitted:
            codec.write(emission, traceparent, output)

    table = app.dataframe(events)
    table.register_store(MemoryStore)  # Like ours, it is restored from Kafka.
    table.update(apply, stateful=True, metadata=True)
    app.run()


if __name__ == "__main__":
    main(*sys.argv[1:])
