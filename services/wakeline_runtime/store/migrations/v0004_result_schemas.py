"""Stores each turn's result schema, trace context and place in the event log. No table is rewritten or scanned."""

from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.execute(
        """
        ALTER TABLE runs
            ADD COLUMN result_schema bytea NOT NULL DEFAULT '',
            ADD COLUMN traceparent text COLLATE "C" NOT NULL DEFAULT '',
            ADD COLUMN queued_after bigint NOT NULL DEFAULT 0
        """
    )
