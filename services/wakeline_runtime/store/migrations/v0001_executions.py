"""Executions and their runs."""

from alembic import op

from wakeline_chassis.database.ddl import create_tenant_table

revision = "0001"
down_revision = None


def upgrade() -> None:
    create_tenant_table(
        "executions",
        """
        execution_id text COLLATE "C" NOT NULL,
        owner text COLLATE "C" NOT NULL,
        session_id text COLLATE "C" NOT NULL,
        task_id text COLLATE "C" NOT NULL,
        pull_request text COLLATE "C" NOT NULL,
        profile text COLLATE "C" NOT NULL,
        create_time timestamptz NOT NULL,
        status smallint NOT NULL,
        start_time timestamptz,
        end_time timestamptz,
        error_reason text COLLATE "C" NOT NULL,
        error_message bytea NOT NULL,
        last_answer bytea NOT NULL
        """,
        key="execution_id",
    )
    op.execute("CREATE UNIQUE INDEX executions_of_task ON executions (tenant_id, task_id) WHERE task_id <> ''")
    op.execute("CREATE INDEX executions_of_session ON executions (tenant_id, session_id)")
    op.execute("CREATE INDEX executions_newest ON executions (tenant_id, create_time, execution_id)")
    op.execute("CREATE INDEX executions_newest_by_owner ON executions (tenant_id, owner, create_time, execution_id)")
    create_tenant_table(
        "runs",
        """
        run_id text COLLATE "C" NOT NULL,
        execution_id text COLLATE "C" NOT NULL,
        number integer NOT NULL,
        input_id text COLLATE "C" NOT NULL,
        prompt bytea NOT NULL,
        provider text COLLATE "C" NOT NULL,
        model text COLLATE "C" NOT NULL,
        start_time timestamptz,
        termination smallint NOT NULL,
        step_total integer NOT NULL,
        UNIQUE (tenant_id, execution_id, number),
        FOREIGN KEY (tenant_id, execution_id) REFERENCES executions
        """,
        key="run_id",
    )
