"""Adds the column that marks a run as a subrun of another."""

from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    # A constant default changes only the catalog, so no row is rewritten.
    op.execute("""ALTER TABLE runs ADD COLUMN root_run_id text COLLATE "C" NOT NULL DEFAULT '' """)
