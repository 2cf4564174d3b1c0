"""Adds the digest of a tool call as it was sent, which identifies a repeat although the stored call was corrected."""

from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.execute("ALTER TABLE publications ADD COLUMN request_digest bytea NOT NULL DEFAULT ''")
