"""Adds the size that a compressed entry has when it is read. No table is rewritten or scanned."""

from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.execute("ALTER TABLE entries ADD COLUMN entry_bytes integer")
