import os
import shutil

import cjdk
import pytest

from streams.broker import download
from streams.errors import SetupError


@pytest.fixture
def old_java(tmp_path, monkeypatch):
    """The machine has Java 11 and no other."""
    program = tmp_path / "old" / "bin" / "java"
    program.parent.mkdir(parents=True)
    program.write_text("#!/bin/sh\necho 'openjdk version \"11.0.2\"' >&2\n")
    program.chmod(0o755)
    recent_home = download.java().resolve().parents[1]
    monkeypatch.setenv("PATH", str(program.parent))
    monkeypatch.delenv("JAVA_HOME", raising=False)
    return recent_home


def test_an_old_java_is_passed_over_for_a_downloaded_one(old_java, monkeypatch):
    monkeypatch.setattr(cjdk, "java_home", lambda **_: old_java)
    assert download.java.__wrapped__() == old_java / "bin" / "java"


def test_with_no_download_one_line_says_how_to_install_java(old_java, monkeypatch):
    def unreachable(**_):
        raise cjdk.InstallError("no network\nat all")

    monkeypatch.setattr(cjdk, "java_home", unreachable)
    with pytest.raises(SetupError, match=r"^Kafka needs Java 17 .*apt install .*JAVA_HOME\.$"):
        download.java.__wrapped__()


def test_a_jar_that_was_changed_is_refused(tmp_path, monkeypatch):
    jars = download.jars()
    repository = os.path.commonpath(jars)
    for jar in jars:
        copy = tmp_path / jar.relative_to(repository)
        copy.parent.mkdir(parents=True)
        shutil.copyfile(jar, copy)
    monkeypatch.setenv("M2_REPO", str(tmp_path))
    assert len(download.jars.__wrapped__()) == len(jars)

    copy.write_bytes(copy.read_bytes()[:-1])
    with pytest.raises(SetupError, match=f"{copy.name} does not have the expected SHA-256 sum"):
        download.jars.__wrapped__()
