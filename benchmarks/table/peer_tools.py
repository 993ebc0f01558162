"""Installs and builds the peers, outside the product's environment."""

import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

from jgo.maven import MavenContext

from streams.broker.download import jars, java
from tests.support import REPOSITORY

PEERS = Path(__file__).with_name("peers")
_INSTALLED = REPOSITORY / ".tools" / "peers"
_STREAMS_JARS = (
    ("org.apache.kafka", "kafka-streams", "4.1.1"),
    ("org.rocksdb", "rocksdbjni", "9.7.3"),
)


def peer_python() -> Path:
    python = _INSTALLED / "bin" / "python"
    wanted, installed = PEERS / "requirements.txt", _INSTALLED / "requirements.txt"
    if not (installed.exists() and installed.read_text() == wanted.read_text()):
        subprocess.run([sys.executable, "-m", "venv", _INSTALLED], check=True)
        subprocess.run([python, "-m", "pip", "install", "-qr", wanted], check=True)
        shutil.copy(wanted, installed)
    return python


@functools.cache
def streams_class_path() -> str:
    maven, classes = MavenContext(), _INSTALLED / "classes"
    more = [maven.project(g, a).at_version(v).artifact().resolve() for g, a, v in _STREAMS_JARS]
    class_path = os.pathsep.join(map(str, [classes, *jars(), *more]))
    javac = [java(), "-m", "jdk.compiler/com.sun.tools.javac.Main", "-proc:none"]
    subprocess.run([*javac, "-cp", class_path, "-d", classes, *PEERS.glob("*.java")], check=True)
    return class_path
