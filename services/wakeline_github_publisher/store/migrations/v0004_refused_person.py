"""Adds the GitHub account that a policy refused to each webhook delivery, so that an operator knows whom to link."""

from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.execute(
        """
        ALTER TABLE deliveries
            ADD COLUMN person_login text COLLATE "C" NOT NULL DEFAULT '',
            ADD COLUMN person_id bigint NOT NULL DEFAULT 0
        """
    )
