"""One KRaft node on loopback, which is both broker and controller."""

import base64
import json
import os
import time
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from streams.broker.download import jars, java
from streams.errors import SetupError
from streams.process.child import Child
from streams.process.ports import LOOPBACK, free_port

_START_SECONDS = 120
_STOP_SECONDS = 30
_STARTED = "Kafka Server started"

# Beside the roles on a small machine, a quick start is worth more than the last of the speed.
QUICK_JVM = ("-Xms256m", "-Xmx1g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1")
FRUGAL_JVM = (
    # The heap grows on demand, but every page of its young part is soon in use.
    *("-Xms64m", "-Xmx1g", "-Xmn12m", "-XX:MinHeapFreeRatio=20"),
    *("-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"),
)
FRUGAL_PROPERTIES = {
    # Each thread wakes three times a second, and every listener has network threads of its own.
    "num.network.threads": 1,
    "num.io.threads": 4,
    "broker.heartbeat.interval.ms": 1500,
    "log.cleaner.dedupe.buffer.size": 8 * 2**20,
}
"""With `FRUGAL_JVM`, for a node that is mostly idle and has a machine's other work beside it."""
_LOGGING = {
    "defaultLogLevel": "warn",
    "log.kafka.server.KafkaRaftServer": "info",
    "showDateTime": "true",
    "dateTimeFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSXXX",
}


def _new_cluster_id() -> str:
    """Sixteen bytes in base 64. The first is fixed, as a leading dash would read as an option."""
    return base64.urlsafe_b64encode(b"\x10" + uuid.uuid4().bytes[1:]).decode().rstrip("=")


@dataclass(frozen=True)
class Login:
    """A second listener, whose one user may do anything. The first then allows what ACLs allow."""

    port: int
    password: str = field(repr=False)
    user: str = "onetake"

    @property
    def client_settings(self) -> dict[str, str]:
        return {
            "bootstrap_servers": f"{LOOPBACK}:{self.port}",
            "security_protocol": "SASL_PLAINTEXT",
            "sasl_mechanism": "PLAIN",
            "sasl_username": self.user,
            "sasl_password": self.password,
        }

    def properties(self, open_listeners: str) -> dict[str, object]:
        jaas = (
            "org.apache.kafka.common.security.plain.PlainLoginModule required "
            f'username="{self.user}" password="{self.password}" user_{self.user}="{self.password}";'
        )
        return {
            "listeners": f"{open_listeners},ROLES://{LOOPBACK}:{self.port}",
            # The controller's too, which would take any request from whoever found its port.
            "listener.security.protocol.map": (
                "PLAINTEXT:PLAINTEXT,ROLES:SASL_PLAINTEXT,CONTROLLER:SASL_PLAINTEXT"
            ),
            "inter.broker.listener.name": "ROLES",
            "sasl.enabled.mechanisms": "PLAIN",
            "sasl.mechanism.inter.broker.protocol": "PLAIN",
            "sasl.mechanism.controller.protocol": "PLAIN",
            "listener.name.roles.plain.sasl.jaas.config": jaas,
            "listener.name.controller.plain.sasl.jaas.config": jaas,
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": f"User:{self.user}",
        }


@dataclass
class Broker:
    """Started again on the same folder, it goes on from the same data."""

    folder: Path
    port: int = field(default_factory=free_port)
    controller_port: int = field(default_factory=free_port)
    node_id: int = 1
    quorum: Mapping[int, int] = field(default_factory=dict)
    """Every node's controller port, by node id. Empty, this node is the whole cluster."""
    cluster_id: str = field(default_factory=_new_cluster_id)
    sync_to_disk: bool = True
    """Before each acknowledgement. Kafka relies on replicas, which a single node lacks."""
    login: Login | None = None
    properties: Mapping[str, object] = field(default_factory=dict)
    format_arguments: Sequence[str] = ()
    jvm_options: Sequence[str] = QUICK_JVM
    child: Child | None = field(default=None, init=False)

    @classmethod
    def cluster(cls, folder: Path, size: int, **options: Any) -> list[Self]:
        """Nodes of one quorum. Launch them all before waiting for any."""
        quorum = {node: free_port() for node in range(1, size + 1)}
        shared = {"quorum": quorum, "cluster_id": _new_cluster_id(), **options}
        return [
            cls(folder / f"node-{node}", controller_port=port, node_id=node, **shared)
            for node, port in quorum.items()
        ]

    @property
    def address(self) -> str:
        return f"{LOOPBACK}:{self.port}"

    @property
    def log(self) -> Path:
        return self.folder / "kafka.log"

    def start(self) -> None:
        self.launch()
        self.wait_started()

    def launch(self) -> Child:
        """Format the folder if it is new, and start the server without waiting for it."""
        self.folder.mkdir(parents=True, exist_ok=True)
        config = self.folder / "server.properties"
        lines = (f"{key}={_escaped(value)}\n" for key, value in self._properties().items())
        # A new file, since whoever had the old one open could read the password in it.
        config.unlink(missing_ok=True)
        config.touch(mode=0o600)
        config.write_text("".join(lines))
        if not (self.folder / "data" / "meta.properties").exists():
            arguments = ("format", "-t", self.cluster_id, "-c", str(config), *self.format_arguments)
            formatting = self._run_java("kafka.tools.StorageTool", *arguments)
            if formatting.reap(_START_SECONDS):
                raise SetupError(f"Kafka could not prepare its folder. See {self.log}")
        self.child = self._run_java("kafka.Kafka", config)
        return self.child

    @property
    def started(self) -> bool:
        return self.child is not None and _STARTED in self.child.output()

    def wait_started(self) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while not self.started:
            if not (self.child and self.child.running) or time.monotonic() > deadline:
                self.kill()
                raise SetupError(f"Kafka did not start. See {self.log}")
            time.sleep(0.05)

    def stop(self) -> None:
        if self.child:
            self.child.stop(_STOP_SECONDS)

    def kill(self) -> None:
        if self.child:
            self.child.reap()

    def _run_java(self, main_class: str, *arguments: str | Path) -> Child:
        logging = (f"-Dorg.slf4j.simpleLogger.{key}={value}" for key, value in _LOGGING.items())
        options = (*self.jvm_options, "-XX:-UsePerfData", "-XX:+ExitOnOutOfMemoryError", *logging)
        env = os.environ | {"CLASSPATH": os.pathsep.join(map(str, jars()))}
        return Child([java(), *options, main_class, *arguments], self.log, env)

    def _properties(self) -> dict[str, object]:
        quorum = self.quorum or {self.node_id: self.controller_port}
        listeners = f"PLAINTEXT://{self.address},CONTROLLER://{LOOPBACK}:{self.controller_port}"
        replicas = min(3, len(quorum))
        return {
            "process.roles": "broker,controller",
            "node.id": self.node_id,
            "controller.quorum.voters": ",".join(
                f"{node}@{LOOPBACK}:{port}" for node, port in quorum.items()
            ),
            "listeners": listeners,
            "controller.listener.names": "CONTROLLER",
            "log.dirs": self.folder.absolute() / "data",
            "auto.create.topics.enable": "false",
            "offsets.topic.replication.factor": replicas,
            "offsets.topic.num.partitions": replicas,
            "transaction.state.log.replication.factor": replicas,
            "transaction.state.log.num.partitions": replicas,
            "transaction.state.log.min.isr": 2 if replicas == 3 else 1,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            "log.cleaner.dedupe.buffer.size": 32 * 2**20,
            # A node that was killed cannot register again until its old session has run out.
            "broker.session.timeout.ms": 6000,
            "broker.heartbeat.interval.ms": 250,
            # Otherwise an idle controller writes, syncs and applies an empty record twice a second.
            "metadata.max.idle.interval.ms": 0,
            "group.coordinator.threads": 1,
            **({"log.flush.interval.messages": 1} if self.sync_to_disk else {}),
            **(self.login.properties(listeners) if self.login else {}),
            **self.properties,
        }


def _escaped(value: object) -> str:
    """Java reads properties as Latin-1 with JSON's escapes, and a folder may have any name."""
    return json.dumps(str(value))[1:-1]
