"""Adds the holds that keep the sessions of regression sets from expiring."""

from wakeline_chassis.database.ddl import create_tenant_table

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    create_tenant_table(
        "retention_holds",
        """
        run_id text COLLATE "C" NOT NULL,
        owner text COLLATE "C" NOT NULL,
        any_owner boolean NOT NULL,
        session_ids text[] NOT NULL,
        id_prefixes text[] NOT NULL
        """,
        key="run_id",
    )
    create_tenant_table(
        "hold_requests",
        """
        request_time timestamptz NOT NULL,
        retention interval NOT NULL,
        missing_parts integer
        """,
        key="",
    )
