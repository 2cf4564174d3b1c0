"""Adds columns for who created a session and who rewound it when. No table is rewritten or scanned."""

from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.execute("""ALTER TABLE sessions ADD COLUMN created_by text COLLATE "C" NOT NULL DEFAULT ''""")
    op.execute(
        """
        ALTER TABLE segments
            ADD COLUMN rewind_revision bigint NOT NULL DEFAULT 0,
            ADD COLUMN rewind_time timestamptz,
            ADD COLUMN rewound_by text COLLATE "C" NOT NULL DEFAULT ''
        """
    )
