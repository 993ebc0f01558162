"""Creates the index's tables, or brings them up to date."""

from pathlib import Path

import sqlalchemy as sa
from filelock import FileLock

from processors.index.database import sqlite_file
from streams.errors import SetupError
from streams.process.extras import hiding

with hiding("pygments"):
    from alembic import command
    from alembic.config import Config
    from alembic.util import CommandError

_MIGRATION_LOCK = int.from_bytes(b"onetake")


def migrate(engine: sa.Engine) -> None:
    """Several processes may call this at once."""
    if file := sqlite_file(engine.url):
        file.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{file}.lock"):
            _create_if_missing(file)
            with engine.begin() as connection:
                _upgrade(connection)
    else:
        with engine.begin() as connection:
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            _upgrade(connection)


def _create_if_missing(file: Path) -> None:
    if not file.exists():
        # The log of a deleted database, which others may hold open, would corrupt the new one.
        for suffix in ("-wal", "-shm"):
            Path(f"{file}{suffix}").unlink(missing_ok=True)
        file.touch(mode=0o600)


def _upgrade(connection: sa.Connection) -> None:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "processors.index:migrations")
    try:
        command.upgrade(config, "head")
    except CommandError:
        raise SetupError(
            "The index was made by a later release of onetake. Delete it, and it will be rebuilt."
        ) from None
