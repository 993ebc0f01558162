"""A fork of ours, in a fresh process since pytest's may have threads."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Elsewhere nothing is forked.")

PARENT = """
import atexit, os, signal, sys, threading, time
from pathlib import Path
from streams.process.child import Child
from streams.process.fork import can_fork

log = Path(sys.argv[1])
(passed, writing), (kept_back, _) = os.pipe(), os.pipe()
os.write(writing, b"passed")
atexit.register(print, "parent's exit")
signal.signal(signal.SIGTERM, signal.default_int_handler)

def look():
    atexit.register(print, "child's exit")
    print(dict(os.environ), os.read(passed, 9), os.read(kept_back, 9))
    sys.exit(7)

assert can_fork()
child = Child(look, log, {"ONLY": "this"}, [passed])
print(child.reap(100), child.output().splitlines())
print(Child(lambda: time.sleep(600), log).stop(100))
print(Child(lambda: time.sleep(600), log).reap())
failing = Child(lambda: 1 / 0, log)
print(failing.reap(100), failing.output().splitlines()[-1])
threading.Thread(target=time.sleep, args=[600], daemon=True).start()
print(can_fork())
"""


def test_a_fork_has_only_what_it_is_given_and_ends_like_any_process(system, tmp_path):
    command = [sys.executable, "-c", PARENT, tmp_path / "log"]
    assert subprocess.check_output(command, text=True, timeout=300).splitlines() == [
        "7 " + str(["{'ONLY': 'this'} b'passed' b''", "child's exit"]),
        "-15",
        "-9",
        "1 ZeroDivisionError: division by zero",
        "False",
        "parent's exit",
    ]
