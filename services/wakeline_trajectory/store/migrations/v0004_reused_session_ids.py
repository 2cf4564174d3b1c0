"""Lets a session's deletion spare the runs of a later conversation with the same id. No table is rewritten."""

from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.execute("ALTER TABLE erased_sessions ADD COLUMN until timestamptz")
