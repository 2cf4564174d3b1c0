"""Marks the executions of child runs. The default is a constant, so the table is not rewritten or scanned."""

from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.execute("ALTER TABLE executions ADD COLUMN is_child boolean NOT NULL DEFAULT false")
