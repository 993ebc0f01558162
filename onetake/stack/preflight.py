"""Finds what would stop a role, while the roles that run now can still be left alone.

A role's code is imported only if there is something to check, as `up` keeps it in memory for good.
"""

from contextlib import ExitStack

from schemas.settings.root import Settings
from streams.errors import SetupError
from streams.process.ports import is_free


def check_roles(settings: Settings, running: Settings) -> None:
    if settings.webhooks:
        from processors.webhooks import role as webhooks

        webhooks.check(settings)
    if not is_free(0, host := settings.metrics.host):
        raise SetupError(f"metrics.host: cannot listen on {host}.")
    if settings.index.url != running.index.url:
        _check_index(settings)


def _check_index(settings: Settings) -> None:
    import sqlalchemy as sa

    from processors.index.database import database_url, open_database
    from processors.index.migrate import migrate

    try:
        with ExitStack() as closing:
            engine = open_database(database_url(settings), writer=True)
            closing.callback(engine.dispose)
            migrate(engine)
    except (sa.exc.SQLAlchemyError, OSError, ValueError):
        raise SetupError(
            "index.url: cannot open it. Check that the database exists and is running."
        ) from None
