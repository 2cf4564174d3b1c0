"""Marks an answer that was cut, and keeps a short form of each waiting input. No table is rewritten or scanned."""

from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.execute("ALTER TABLE executions ADD COLUMN last_answer_truncated boolean")
    op.execute("ALTER TABLE inputs ADD COLUMN preview bytea")
