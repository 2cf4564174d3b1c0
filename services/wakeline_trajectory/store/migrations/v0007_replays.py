"""Adds the columns that mark a run as the replay of another, and a purge as that of a replay."""

from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    # A constant default changes only the catalog, so no row is rewritten.
    op.execute("""
        ALTER TABLE runs
        ADD COLUMN replay_id text COLLATE "C" NOT NULL DEFAULT '',
        ADD COLUMN source_run_id text COLLATE "C" NOT NULL DEFAULT ''
    """)
    op.execute('ALTER TABLE purges ADD COLUMN source_owner text COLLATE "C"')
