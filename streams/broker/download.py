"""Finds or fetches what Kafka needs: Java, and the server's jars."""

import functools
import hashlib
import os
import tempfile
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


def jar_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "onetake" / "kafka"


@functools.cache
def jars() -> list[Path]:
    """Downloaded once into the user's cache, and checked at every use."""
    pins = map(str.split, _SUMS.read_text().splitlines())
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(lambda pin: checked_jar(jar_cache(), *pin), pins))


def checked_jar(cache: Path, sha256: str, coordinate: str) -> Path:
    jar = cache / f"{coordinate.replace(':', '-')}.jar"
    try:
        if not (jar.exists() and _sum_of(jar) == sha256):
            _download(coordinate, sha256, jar)
    except (RuntimeError, OSError) as error:
        raise SetupError(
            f"Could not download {coordinate}, a part of Kafka, from Maven Central into {cache} "
            f"({type(error).__name__}). Check the network or HTTPS_PROXY, and that folder."
        ) from error
    return jar


def _download(coordinate: str, sha256: str, jar: Path) -> None:
    from jgo.maven import MavenContext

    group, name, version = coordinate.split(":")
    jar.parent.mkdir(parents=True, exist_ok=True)
    # jgo writes in place, so an interrupted download would later pass for a whole one.
    with tempfile.TemporaryDirectory(dir=jar.parent) as scratch:
        maven = MavenContext(repo_cache=Path(scratch), local_repos=[], timeout=60)
        fetched = maven.project(group, name).at_version(version).artifact().resolve()
        if _sum_of(fetched) != sha256:
            raise SetupError(f"The download of {coordinate} does not have the right SHA-256 sum.")
        fetched.replace(jar)


def _sum_of(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
