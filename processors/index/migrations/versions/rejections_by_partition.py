"""Lets the writer find a job's rejections, and the expired ones, without reading a partition."""

from alembic import op

revision = "6"
down_revision = "5"


def upgrade() -> None:
    op.drop_index("rejections_by_job", "rejections")
    op.drop_index("rejections_by_age", "rejections")
    op.create_index("rejections_by_job", "rejections", ["job_id", "partition", "position"])
    op.create_index("rejections_by_age", "rejections", ["partition", "at"])
