"""Finds or fetches what Kafka needs: Java, and the server's jars."""

import functools
import hashlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from streams.errors import SetupError

JAVA_VERSION = 17

# The server and its runtime dependencies, as `jgo list` resolves them, and an SLF4J binding.
_SUMS = Path(__file__).with_name("jars.sha256")


@functools.cache
def java() -> Path:
    """The machine's own Java if it is recent enough, or else one that jgo downloads and keeps."""
    from jgo.util.java import JavaLocator

    try:
        return JavaLocator(java_version=JAVA_VERSION).locate()
    except Exception as error:  # jgo lets through whatever its downloader raises.
        raise SetupError(
            f"Kafka needs Java {JAVA_VERSION} or later, and none was found or could be downloaded: "
            f"install one (apt install openjdk-{JAVA_VERSION}-jre-headless, or brew install "
            f"openjdk@{JAVA_VERSION}) or set JAVA_HOME."
        ) from error


@functools.cache
def jars() -> list[Path]:
    """Downloaded once into Maven's local repository, and checked at every use."""
    sums, coordinates = zip(*map(str.split, _SUMS.read_text().splitlines()), strict=True)
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(_checked_jar, coordinates, sums))


def _checked_jar(coordinate: str, sha256: str) -> Path:
    from jgo.maven import MavenContext

    group, name, version = coordinate.split(":")
    try:
        jar: Path = MavenContext().project(group, name).at_version(version).artifact().resolve()
    except (RuntimeError, OSError) as error:
        raise SetupError(
            f"Could not download {coordinate}, a part of Kafka, from Maven Central "
            f"({type(error).__name__}). Check the network or HTTPS_PROXY, and try again."
        ) from error
    if hashlib.sha256(jar.read_bytes()).hexdigest() != sha256:
        raise SetupError(f"{jar} does not have the expected SHA-256 sum. Delete it and try again.")
    return jar
