"""Adds aliases, state, shared state, and the index from runs to entries. No table is rewritten or scanned."""

from alembic import op

from wakeline_chassis.database.ddl import create_tenant_table

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    create_tenant_table(
        "aliases",
        """
        session_id text COLLATE "C" NOT NULL,
        owner text COLLATE "C" NOT NULL,
        alias text COLLATE "C" NOT NULL
        """,
        key="session_id",
    )
    op.execute("CREATE UNIQUE INDEX aliases_by_name ON aliases (tenant_id, owner, alias)")

    create_tenant_table(
        "state",
        """
        session_id text COLLATE "C" NOT NULL,
        archived_as bigint NOT NULL,
        revision bigint NOT NULL,
        segment_id uuid NOT NULL,
        position bigint NOT NULL,
        key text COLLATE "C" NOT NULL,
        base_checkpoint_id text COLLATE "C" NOT NULL,
        value bytea
        """,
        key="session_id, archived_as, key",
    )

    create_tenant_table(
        "shared_state",
        """
        owner text COLLATE "C" NOT NULL,
        app text COLLATE "C" NOT NULL,
        scope integer NOT NULL,
        key text COLLATE "C" NOT NULL,
        value bytea NOT NULL,
        update_time timestamptz NOT NULL
        """,
        key="owner, app, scope, key",
    )

    create_tenant_table(
        "run_entries",
        """
        session_id text COLLATE "C" NOT NULL,
        run_id text COLLATE "C" NOT NULL,
        last_checkpoint_id text COLLATE "C" NOT NULL
        """,
        key="session_id, run_id",
    )
    op.execute("CREATE INDEX run_entries_by_run ON run_entries (tenant_id, run_id)")

    op.execute("""ALTER TABLE sessions ADD COLUMN alias text COLLATE "C" NOT NULL DEFAULT ''""")
