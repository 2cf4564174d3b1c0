"""Adds the daily spend threshold to the tenants' settings."""

from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.execute("ALTER TABLE tenant_settings ADD COLUMN daily_spend_threshold numeric")
