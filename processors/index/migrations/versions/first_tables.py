"""The first tables."""

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "positions",
        sa.Column("topic", sa.Text, primary_key=True),
        sa.Column("partition", sa.Integer, primary_key=True),
        sa.Column("topic_name", sa.Text, nullable=False),
        sa.Column("position", sa.BigInteger, nullable=False),
        sa.Column("current_at", sa.BigInteger),
    )
    op.create_table(
        "terms",
        sa.Column("terms_id", sa.Text, primary_key=True),
        sa.Column("record", sa.LargeBinary, nullable=False),
    )
    _create_jobs()
    op.create_table(
        "rejections",
        sa.Column("partition", sa.Integer, primary_key=True),
        sa.Column("position", sa.BigInteger, primary_key=True),
        sa.Column("job_id", sa.Text, nullable=False),
        sa.Column("at", sa.BigInteger, nullable=False),
        sa.Column("record", sa.LargeBinary, nullable=False),
        sa.Index("rejections_by_job", "job_id", "at", "position"),
        sa.Index("rejections_by_age", "at"),
    )
    op.create_table(
        "assets",
        sa.Column("account", sa.Text, primary_key=True),
        sa.Column("asset", sa.Text, primary_key=True),
        sa.Column("partition", sa.Integer, nullable=False),
        sa.Column("record", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "tokens",
        sa.Column("token_id", sa.Text, primary_key=True),
        sa.Column("partition", sa.Integer, nullable=False),
        sa.Column("account", sa.Text, nullable=False),
        sa.Column("expires_at", sa.BigInteger),
        sa.Column("record", sa.LargeBinary, nullable=False),
        sa.Index("tokens_by_account", "account", "token_id"),
        sa.Index("tokens_by_expiry", "expires_at"),
    )


def _create_jobs() -> None:
    op.create_table(
        "jobs",
        sa.Column("job_id", sa.Text, primary_key=True),
        sa.Column("partition", sa.Integer, nullable=False),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.Column("terms_id", sa.Text, nullable=False),
        sa.Column("account", sa.Text),
        sa.Column("workflow", sa.Text, nullable=False),
        sa.Column("executor", sa.Text, nullable=False),
        sa.Column("asset", sa.Text),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("code", sa.Text),
        sa.Column("stalled", sa.Boolean, nullable=False),
        sa.Column("overdue", sa.Boolean, nullable=False),
        sa.Column("unconfirmed", sa.Boolean, nullable=False),
        sa.Column("uploaded_at", sa.BigInteger, nullable=False),
        sa.Column("entered_at", sa.BigInteger, nullable=False),
        sa.Column("input_format", sa.Text, nullable=False),
        sa.Column("input_bytes", sa.BigInteger),
        sa.Column("open_work", sa.Text),
        sa.Column("record", sa.LargeBinary, nullable=False),
    )
    indexes: dict[str, tuple[list[str], str | None]] = {
        "age": ([], None),
        "state": (["state"], None),
        "workflow": (["workflow"], None),
        "account": (["account"], "account IS NOT NULL"),
        "account_state": (["account", "state"], "account IS NOT NULL"),
        "code": (["code"], "code IS NOT NULL"),
        "asset": (["asset"], "asset IS NOT NULL"),
        "open_work": (["open_work"], "open_work IS NOT NULL"),
        "stalled": ([], "stalled"),
        "overdue": ([], "overdue"),
        "unconfirmed": ([], "unconfirmed"),
    }
    for name, (leading, where) in indexes.items():
        only = None if where is None else sa.text(where)
        columns = [*leading, "uploaded_at", "job_id"]
        op.create_index(
            f"jobs_by_{name}", "jobs", columns, sqlite_where=only, postgresql_where=only
        )
