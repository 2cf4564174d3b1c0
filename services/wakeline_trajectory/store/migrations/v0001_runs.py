"""Runs, with their steps, model calls and receipts."""

from alembic import op

from wakeline_chassis.database.ddl import create_tenant_table

revision = "0001"
down_revision = None


def upgrade() -> None:
    create_tenant_table(
        "runs",
        """
        run_id text COLLATE "C" NOT NULL,
        owner text COLLATE "C" NOT NULL,
        parent_run_id text COLLATE "C" NOT NULL,
        session_id text COLLATE "C" NOT NULL,
        execution_id text COLLATE "C" NOT NULL,
        task_id text COLLATE "C" NOT NULL,
        pull_request text COLLATE "C" NOT NULL,
        agent_id text COLLATE "C" NOT NULL,
        agent_version text COLLATE "C" NOT NULL,
        tier text COLLATE "C" NOT NULL,
        model text COLLATE "C" NOT NULL,
        start_time timestamptz,
        end_time timestamptz,
        termination smallint NOT NULL,
        step_total integer NOT NULL,
        sort_time timestamptz NOT NULL,
        step_count integer NOT NULL,
        revision integer NOT NULL,
        model_calls bigint NOT NULL,
        simulated bigint NOT NULL,
        input bigint NOT NULL, input_known bigint NOT NULL, input_gaps bigint NOT NULL,
        output bigint NOT NULL, output_known bigint NOT NULL, output_gaps bigint NOT NULL,
        cached bigint NOT NULL, cached_known bigint NOT NULL, cached_gaps bigint NOT NULL,
        cache_write bigint NOT NULL, cache_write_known bigint NOT NULL, cache_write_gaps bigint NOT NULL,
        reasoning bigint NOT NULL, reasoning_known bigint NOT NULL, reasoning_gaps bigint NOT NULL,
        cost numeric NOT NULL, cost_known bigint NOT NULL, cost_gaps bigint NOT NULL
        """,
        key="run_id",
    )
    op.execute("CREATE INDEX runs_newest ON runs (tenant_id, sort_time, run_id)")
    op.execute("CREATE INDEX runs_newest_by_owner ON runs (tenant_id, owner, sort_time, run_id)")
    create_tenant_table(
        "steps",
        """
        run_id text COLLATE "C" NOT NULL,
        step_id text COLLATE "C" NOT NULL,
        start_time timestamptz NOT NULL,
        digest bytea NOT NULL,
        step bytea NOT NULL,
        FOREIGN KEY (tenant_id, run_id) REFERENCES runs
        """,
        key="run_id, step_id",
    )
    op.execute("CREATE INDEX steps_in_order ON steps (tenant_id, run_id, start_time, step_id)")
    create_tenant_table(
        "calls",
        """
        run_id text COLLATE "C" NOT NULL,
        call_id text COLLATE "C" NOT NULL,
        call bytea NOT NULL,
        cost numeric,
        FOREIGN KEY (tenant_id, run_id) REFERENCES runs
        """,
        key="run_id, call_id",
    )
    create_tenant_table(
        "receipts",
        """
        run_id text COLLATE "C" NOT NULL,
        publication_id text COLLATE "C" NOT NULL,
        owner text COLLATE "C" NOT NULL,
        kind smallint NOT NULL,
        receipt bytea NOT NULL
        """,
        key="run_id, publication_id",
    )
