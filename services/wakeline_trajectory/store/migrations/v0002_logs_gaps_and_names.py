"""Adds storage for span logs, missing spans, traces with several users or sessions, and one-hour cache writes."""

from alembic import op

from wakeline_chassis.database.ddl import create_tenant_table

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    _new_tables()
    # A constant default changes only the catalog, so no row is rewritten. The tables are locked in writers' order.
    op.execute("ALTER TABLE run_ids ADD COLUMN reclaimable boolean")
    op.execute("""
        ALTER TABLE runs
        ADD COLUMN missing_spans integer NOT NULL DEFAULT 0,
        ADD COLUMN remote_parents integer NOT NULL DEFAULT 0,
        ADD COLUMN may_repeat boolean NOT NULL DEFAULT false,
        ADD COLUMN shared boolean NOT NULL DEFAULT false,
        ADD COLUMN unattributed boolean NOT NULL DEFAULT false
    """)
    op.execute("ALTER TABLE erased_sessions ADD COLUMN since timestamptz")
    op.execute("ALTER TABLE daily_usage ADD COLUMN cache_write_1h numeric NOT NULL DEFAULT 0")


def _new_tables() -> None:
    create_tenant_table(
        "span_logs",
        """
        run_id text COLLATE "C" NOT NULL,
        span_id text COLLATE "C" NOT NULL,
        position integer NOT NULL,
        digest bytea NOT NULL,
        size integer NOT NULL,
        depth smallint NOT NULL
        """,
        key="run_id, span_id, position",
    )
    create_tenant_table(
        "missing_spans",
        'run_id text COLLATE "C" NOT NULL, span_id text COLLATE "C" NOT NULL, is_remote boolean NOT NULL',
        key="run_id, span_id, is_remote",
    )
    create_tenant_table(
        "run_users", 'run_id text COLLATE "C" NOT NULL, owner text COLLATE "C" NOT NULL', key="run_id, owner"
    )
    op.execute("CREATE INDEX run_users_by_owner ON run_users (tenant_id, owner) WHERE run_id <> ''")
    create_tenant_table(
        "run_sessions",
        'run_id text COLLATE "C" NOT NULL, session_id text COLLATE "C" NOT NULL',
        key="run_id, session_id",
    )
    op.execute("CREATE INDEX run_sessions_by_session ON run_sessions (tenant_id, session_id) WHERE run_id <> ''")
