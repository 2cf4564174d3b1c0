"""Adds regression sets."""

from alembic import op

from wakeline_chassis.database.ddl import create_tenant_table

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    create_tenant_table(
        "regression_sets",
        """
        owner text COLLATE "C" NOT NULL,
        name text COLLATE "C" NOT NULL,
        description bytea NOT NULL,
        exempt_from_retention boolean NOT NULL,
        create_time timestamptz NOT NULL
        """,
        key="owner, name",
    )
    create_tenant_table(
        "regression_set_runs",
        """
        owner text COLLATE "C" NOT NULL,
        name text COLLATE "C" NOT NULL,
        run_id text COLLATE "C" NOT NULL,
        run_owner text COLLATE "C" NOT NULL,
        add_time timestamptz NOT NULL,
        lost boolean NOT NULL
        """,
        key="owner, name, run_id",
    )
    op.execute("CREATE INDEX regression_set_runs_by_run ON regression_set_runs (tenant_id, run_id) WHERE run_id <> ''")
