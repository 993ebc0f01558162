"""Runs the DBOS peer on a PostgreSQL server that syncs every commit to disk."""

import json
import os
import subprocess

from benchmarks.table.peer_tools import PEERS, peer_python
from tests.index.postgres import running_postgres
from tests.support import REPOSITORY


def dbos_rates(jobs: int, runs: int) -> list[float]:
    """Jobs a second, from the first upload to the last ending."""
    with running_postgres(sync_to_disk=True) as postgres:
        for setting in ("fsync", "synchronous_commit"):
            if postgres.execute(f"SHOW {setting}").fetchone() != ("on",):
                raise RuntimeError(f"PostgreSQL has {setting} off")
        command = [peer_python(), PEERS / "dbos_jobs.py", postgres.new_database()]
        env = os.environ | {"PYTHONPATH": str(REPOSITORY)}
        return json.loads(subprocess.check_output([*command, str(jobs), str(runs)], env=env))
