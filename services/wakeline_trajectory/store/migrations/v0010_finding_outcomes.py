"""Adds the outcomes of published findings, from which their feedback is derived."""

from alembic import op

from wakeline_chassis.database.ddl import create_tenant_table

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    create_tenant_table(
        "finding_outcomes",
        """
        run_id text COLLATE "C" NOT NULL,
        finding_key text COLLATE "C" NOT NULL,
        owner text COLLATE "C" NOT NULL,
        outcome smallint NOT NULL,
        revision bigint NOT NULL,
        update_time timestamptz NOT NULL
        """,
        key="run_id, finding_key",
    )
    op.execute("CREATE INDEX finding_outcomes_oldest ON finding_outcomes (tenant_id, update_time) WHERE run_id <> ''")
