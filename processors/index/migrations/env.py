"""Alembic's entry point. `processors.index.migrate` supplies the connection."""

from alembic import context

context.configure(
    connection=context.config.attributes["connection"], version_table="onetake_version"
)
with context.begin_transaction():
    context.run_migrations()
