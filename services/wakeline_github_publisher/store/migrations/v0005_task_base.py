"""Adds the base that each task reviews against, and the review that its verdict was carried over from."""

from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.execute(
        """
        ALTER TABLE tasks
            ADD COLUMN base_ref text COLLATE "C" NOT NULL DEFAULT '',
            ADD COLUMN base_sha text COLLATE "C" NOT NULL DEFAULT '',
            ADD COLUMN diff_size text COLLATE "C" NOT NULL DEFAULT '',
            ADD COLUMN replaced text COLLATE "C" NOT NULL DEFAULT '',
            ADD COLUMN carried_over bytea NOT NULL DEFAULT ''
        """
    )
