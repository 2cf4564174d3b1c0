"""Records when each search task was queued, so that the index's lag can be measured. No table is rewritten."""

from alembic import op

from wakeline_chassis.database.ddl import grant_to_worker

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.execute("ALTER TABLE search_queue ADD COLUMN create_time timestamptz NOT NULL DEFAULT now()")
    grant_to_worker("search_queue", "SELECT (kind, task_id, create_time)")
