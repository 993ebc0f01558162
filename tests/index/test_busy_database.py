import asyncio
import contextlib
import sqlite3

from processors.index import database
from processors.index import role as index_role
from schemas.settings.root import Settings
from streams.role import Role


async def test_a_role_starts_while_another_process_holds_the_write_lock(tmp_path, monkeypatch):
    started = asyncio.Event()

    async def run_processor(*_):
        started.set()

    monkeypatch.setattr(database, "_BUSY_SECONDS", 0.05)
    monkeypatch.setattr(index_role, "run_processor", run_processor)
    with contextlib.closing(sqlite3.connect(tmp_path / database.SQLITE_FILE)) as other:
        other.execute("PRAGMA journal_mode = WAL")
        other.execute("BEGIN IMMEDIATE")
        await index_role.run(Settings(data_dir=tmp_path), Role("index", partitions=1))
    assert started.is_set()
