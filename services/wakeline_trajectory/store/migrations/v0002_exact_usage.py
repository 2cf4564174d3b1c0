"""One-hour cache writes in the daily sums."""

from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    # A constant default changes only the catalog, so no row is rewritten.
    op.execute("ALTER TABLE daily_usage ADD COLUMN cache_write_1h numeric NOT NULL DEFAULT 0")
