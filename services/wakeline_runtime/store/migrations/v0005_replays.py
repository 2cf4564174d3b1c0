"""Adds replays, their runs and their tool calls. No table is rewritten or scanned."""

from alembic import op

from wakeline_chassis.database.ddl import create_tenant_table

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.execute(
        """
        ALTER TABLE executions
            ADD COLUMN replay_id text COLLATE "C" NOT NULL DEFAULT '',
            ADD COLUMN source_run_id text COLLATE "C" NOT NULL DEFAULT ''
        """
    )
    create_tenant_table(
        "replays",
        """
        replay_id text COLLATE "C" NOT NULL,
        owner text COLLATE "C" NOT NULL,
        sees_whole_tenant boolean NOT NULL,
        request_digest bytea NOT NULL,
        profile text COLLATE "C" NOT NULL,
        model text COLLATE "C" NOT NULL,
        effort text COLLATE "C" NOT NULL,
        mcp_mode text COLLATE "C" NOT NULL,
        max_cost numeric,
        concurrency integer NOT NULL,
        run_count integer NOT NULL,
        estimated_cost bytea NOT NULL,
        cost numeric,
        status smallint NOT NULL,
        error bytea,
        create_time timestamptz NOT NULL,
        end_time timestamptz,
        deleted boolean NOT NULL
        """,
        key="replay_id",
    )
    op.execute("CREATE INDEX replays_newest ON replays (tenant_id, create_time, replay_id)")
    op.execute("CREATE INDEX replays_newest_by_owner ON replays (tenant_id, owner, create_time, replay_id)")
    op.execute("CREATE INDEX replays_newest_by_status ON replays (tenant_id, status, create_time, replay_id)")
    create_tenant_table(
        "replay_runs",
        """
        replay_id text COLLATE "C" NOT NULL,
        source_run_id text COLLATE "C" NOT NULL,
        position integer NOT NULL,
        source_owner text COLLATE "C" NOT NULL,
        source_session_id text COLLATE "C" NOT NULL,
        estimated_cost numeric,
        status smallint NOT NULL,
        skip_reason bytea,
        session_id text COLLATE "C" NOT NULL,
        execution_id text COLLATE "C" NOT NULL,
        run_id text COLLATE "C" NOT NULL,
        termination smallint NOT NULL,
        recorded_calls integer NOT NULL,
        matched_calls integer NOT NULL,
        divergence_count integer NOT NULL,
        discarded boolean NOT NULL,
        FOREIGN KEY (tenant_id, replay_id) REFERENCES replays
        """,
        key="replay_id, source_run_id",
    )
    for name, columns in (
        ("by_status", "status, replay_id, position"),
        ("of_source_run", "source_run_id"),
        ("of_source_owner", "source_owner"),
        ("of_source_session", "source_session_id"),
        ("of_session", "session_id"),
        ("of_execution", "execution_id"),
    ):
        op.execute(f"CREATE INDEX replay_runs_{name} ON replay_runs (tenant_id, {columns})")
    create_tenant_table(
        "replay_calls",
        """
        execution_id text COLLATE "C" NOT NULL,
        number integer NOT NULL,
        call_id text COLLATE "C" NOT NULL,
        recorded_index integer,
        divergence bytea,
        FOREIGN KEY (tenant_id, execution_id) REFERENCES executions
        """,
        key="execution_id, number",
    )
