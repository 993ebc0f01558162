"""The Kafka set-ups that the measures run on. Each gives its bootstrap servers."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from streams.broker.node import Broker
from tests.support.brokers import temporary_broker

_JVM = ("-Xms1g", "-Xmx1g", "-XX:+UseParallelGC")
# With small transactions, Java's optimising compiler takes a core of each broker for minutes.
# That would count against whichever engine ran first.
_FOR_LATENCY = (*_JVM, "-XX:TieredStopAtLevel=1")
# When Kafka Streams begins a transaction before the last has been closed, the broker holds its
# write back for this long. The default is 20 ms. No other engine here uses that protocol.
_QUICK_RETRY = {"add.partitions.to.txn.retry.backoff.ms": 1}
# For the topics that the peers make for their state.
_THREE_REPLICAS = {"default.replication.factor": 3, "min.insync.replicas": 2}


@contextlib.contextmanager
def one_broker(*, sync_to_disk: bool = False, for_latency: bool = False) -> Iterator[str]:
    jvm = _FOR_LATENCY if for_latency else _JVM
    with temporary_broker(
        sync_to_disk=sync_to_disk, jvm_options=jvm, properties=_QUICK_RETRY
    ) as broker:
        yield broker.address


@contextlib.contextmanager
def three_brokers() -> Iterator[str]:
    with contextlib.ExitStack() as running:
        folder = Path(running.enter_context(tempfile.TemporaryDirectory(prefix="onetake-kafka-")))
        brokers = Broker.cluster(
            folder,
            3,
            sync_to_disk=False,
            jvm_options=_FOR_LATENCY,
            properties=_QUICK_RETRY | _THREE_REPLICAS,
        )
        for broker in brokers:
            running.callback(broker.kill)
            broker.launch()
        for broker in brokers:
            broker.wait_started()
        yield ",".join(broker.address for broker in brokers)
