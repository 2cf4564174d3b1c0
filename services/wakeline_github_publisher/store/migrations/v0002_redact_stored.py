"""Schedules the removal of secrets from each tenant's stored publications. A worker does it, in small transactions."""

from alembic import op

revision = "0002"
down_revision = "0001"

_TABLES = ("connections", "work")


def upgrade() -> None:
    for table in _TABLES:
        op.execute(f"ALTER TABLE {table} NO FORCE ROW LEVEL SECURITY")
    # The second pass is for what older replicas store during a rolling upgrade.
    op.execute(
        """
        INSERT INTO work (tenant_id, kind, subject, due_time, failures, traceparent)
        SELECT DISTINCT tenant_id, 'redaction', subject, now() + delay, 0, ''
        FROM connections, (VALUES ('first:', interval '0'), ('second:', interval '1 day')) AS passes (subject, delay)
        """
    )
    for table in _TABLES:
        op.execute(f"ALTER TABLE {table} FORCE ROW LEVEL SECURITY")
