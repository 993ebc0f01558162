"""The index's tables. A change here needs a migration, and a test says so."""

from typing import Any

import sqlalchemy as sa

from schemas.topics import Topic

TOPICS = (Topic.STATE, Topic.REJECTIONS, Topic.LIBRARY, Topic.ACCESS)

NOW = sa.cast(sa.extract("epoch", sa.func.current_timestamp()) * 1000, sa.BigInteger)
"""By the database's clock. Its writer and its readers may be on machines that disagree."""

metadata = sa.MetaData()


def _required(name: str, kind: type[sa.types.TypeEngine[Any]]) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False)


def _compared_bytewise(name: str) -> sa.Column[Any]:
    kind = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
    return sa.Column(name, kind, nullable=False, server_default="")


positions = sa.Table(
    "positions",
    metadata,
    sa.Column("topic", sa.Text, primary_key=True),
    sa.Column("partition", sa.Integer, primary_key=True),
    _required("topic_name", sa.Text),
    _required("position", sa.BigInteger),
    # When the partition was last read to its end. Null while it is being rebuilt.
    sa.Column("current_at", sa.BigInteger),
)

terms = sa.Table(
    "terms",
    metadata,
    sa.Column("terms_id", sa.Text, primary_key=True),
    _required("record", sa.LargeBinary),
)

jobs = sa.Table(
    "jobs",
    metadata,
    sa.Column("job_id", sa.Text, primary_key=True),
    _required("partition", sa.Integer),
    # The record's offset in the state topic, so it is the same after a rebuild.
    _required("revision", sa.BigInteger),
    _required("terms_id", sa.Text),
    sa.Column("account", sa.Text),
    _required("workflow", sa.Text),
    _required("executor", sa.Text),
    sa.Column("asset", sa.Text),
    _required("state", sa.Text),
    sa.Column("code", sa.Text),
    _required("stalled", sa.Boolean),
    _required("overdue", sa.Boolean),
    _required("unconfirmed", sa.Boolean),
    _required("uploaded_at", sa.BigInteger),
    _required("entered_at", sa.BigInteger),
    _required("input_format", sa.Text),
    sa.Column("input_bytes", sa.BigInteger),
    # Names an open job's account, workflow and sources. Null once it has ended.
    sa.Column("open_work", sa.Text),
    sa.Column("retry_of", sa.Text),
    sa.Column("stalled_since", sa.BigInteger),
    sa.Column("parent", sa.Text),
    # For `search`. Each database has its own kind of index on it, which is not declared here.
    _compared_bytewise("names"),
    _required("record", sa.LargeBinary),
)


def _newest_first(name: str, *leading: str, where: str | None = None) -> None:
    columns = (jobs.c[column] for column in (*leading, "uploaded_at", "job_id"))
    only = None if where is None else sa.text(where)
    sa.Index(f"jobs_by_{name}", *columns, sqlite_where=only, postgresql_where=only)


_newest_first("age")
_newest_first("state", "state")
_newest_first("workflow", "workflow")
_newest_first("account", "account", where="account IS NOT NULL")
_newest_first("account_state", "account", "state", where="account IS NOT NULL")
_newest_first("code", "code", where="code IS NOT NULL")
_newest_first("asset", "asset", where="asset IS NOT NULL")
_newest_first("open_work", "open_work", where="open_work IS NOT NULL")
_newest_first("retry_of", "retry_of", where="retry_of IS NOT NULL")
_newest_first("parent", "parent", where="parent IS NOT NULL")
_newest_first("stalled", where="stalled")
_newest_first("overdue", where="overdue")
_newest_first("unconfirmed", where="unconfirmed")

rejections = sa.Table(
    "rejections",
    metadata,
    sa.Column("partition", sa.Integer, primary_key=True),
    sa.Column("position", sa.BigInteger, primary_key=True),
    _required("job_id", sa.Text),
    _required("at", sa.BigInteger),
    _required("record", sa.LargeBinary),
    # Without the partition in these, SQLite would rather read all of it by the primary key.
    sa.Index("rejections_by_job", "job_id", "partition", "position"),
    sa.Index("rejections_by_age", "partition", "at"),
)

assets = sa.Table(
    "assets",
    metadata,
    sa.Column("account", sa.Text, primary_key=True),
    sa.Column("asset", sa.Text, primary_key=True),
    _required("partition", sa.Integer),
    _compared_bytewise("names"),
    _compared_bytewise("sort_key"),
    _required("record", sa.LargeBinary),
    sa.Index("assets_in_order", "sort_key", "names"),
)

tokens = sa.Table(
    "tokens",
    metadata,
    sa.Column("token_id", sa.Text, primary_key=True),
    _required("partition", sa.Integer),
    _required("account", sa.Text),
    sa.Column("expires_at", sa.BigInteger),
    _required("record", sa.LargeBinary),
    sa.Index("tokens_by_account", "account", "token_id"),
    sa.Index("tokens_by_expiry", "expires_at"),
)

holdings = sa.Table(
    "holdings",
    metadata,
    sa.Column("key", sa.Text, primary_key=True),
    _required("partition", sa.Integer),
    sa.Column("account", sa.Text),
    sa.Column("kind", sa.Text),
    sa.Column("bytes", sa.BigInteger),
    sa.Column("job_id", sa.Text),
    _required("record", sa.LargeBinary),
    sa.Index("holdings_by_account", "account", "kind", "bytes"),
    sa.Index("holdings_by_job", "job_id"),
)

deleted_jobs = sa.Table(
    "deleted_jobs",
    metadata,
    sa.Column("job_id", sa.Text, primary_key=True),
    _required("partition", sa.Integer),
    _required("revision", sa.BigInteger),
)

ALSO_FILLED_FROM = {Topic.STATE: deleted_jobs, Topic.LIBRARY: holdings}
FILLED_FROM = dict(zip(TOPICS, (jobs, rejections, assets, tokens), strict=True))
