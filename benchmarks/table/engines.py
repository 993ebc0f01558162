"""The engines that read events from Kafka, and how each is started."""

import os
import sysconfig
from collections.abc import Callable
from typing import NamedTuple

from benchmarks.table.peer_tools import PEERS, peer_python, streams_class_path
from streams.broker.download import java
from streams.process.child import Child
from tests.support import REPOSITORY, Deployment

_JVM = ("-Xms1g", "-Xmx2g", "-XX:+UseParallelGC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn")


class Engine(NamedTuple):
    name: str
    start: Callable[[Deployment], object]
    one_topic: bool = True
    """All its events go to one topic, already in order, which spares it our merge."""
    same_records: bool = True
    """It sends start commands, and transitions with all their fields."""
    is_java: bool = False


def _start_peer(deployment: Deployment, command: list, commit_millis: int) -> None:
    kafka, folder = deployment.settings.kafka, deployment.folder
    arguments = [kafka.bootstrap_servers, kafka.topic_prefix, str(commit_millis), folder / "state"]
    # With the product's libraries first, our code is as fast in a peer as it is in the product.
    path = os.pathsep.join([str(REPOSITORY), sysconfig.get_path("purelib")])
    env = os.environ | {"PYTHONPATH": path}
    deployment.processes.append(Child([*command, *arguments], folder / "peer.log", env))


def _quix(name: str, commit_millis: int) -> Engine:
    def start(deployment: Deployment) -> None:
        _start_peer(deployment, [peer_python(), PEERS / "quix_table.py"], commit_millis)

    return Engine(name, start)


def _kafka_streams(name: str, table: str, commit_millis: int) -> Engine:
    def start(deployment: Deployment) -> None:
        command = [java(), *_JVM, "-cp", streams_class_path(), "StreamsApp", table]
        _start_peer(deployment, command, commit_millis)

    return Engine(name, start, same_records=table == "full", is_java=True)


ONETAKE = Engine("onetake", lambda deployment: deployment.launch("table"), one_topic=False)
QUIX = _quix("Quix Streams", 5000)
MINIMAL_STREAMS = _kafka_streams("Kafka Streams, minimal", "minimal", 1000)
FULL_STREAMS = _kafka_streams("Kafka Streams, like row", "full", 1000)

QUICKEST = (
    *(_quix(f"Quix Streams, commits at {ms} ms", ms) for ms in (0, 1, 10)),
    *(_kafka_streams(f"Kafka Streams, commits at {ms} ms", "minimal", ms) for ms in (0, 1, 10)),
)
"""For latency. Which interval is quicker depends on how long a commit takes, so all are run."""
