"""Adds what each review was given, and the runs that replay a review. No existing table is rewritten or scanned."""

from alembic import op

from wakeline_chassis.database.ddl import create_tenant_table

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    create_tenant_table(
        "review_inputs",
        """
        run_id text COLLATE "C" NOT NULL,
        task_id text COLLATE "C" NOT NULL,
        inputs bytea NOT NULL,
        files bytea,
        FOREIGN KEY (tenant_id, task_id) REFERENCES tasks
        """,
        key="run_id",
    )
    op.execute("CREATE INDEX review_inputs_of_task ON review_inputs (tenant_id, task_id)")
    create_tenant_table(
        "replays",
        """
        run_id text COLLATE "C" NOT NULL,
        source_run_id text COLLATE "C" NOT NULL,
        source_task_id text COLLATE "C" NOT NULL,
        owner text COLLATE "C" NOT NULL,
        connection_id text COLLATE "C" NOT NULL,
        repository_id bigint NOT NULL,
        repository text COLLATE "C" NOT NULL,
        repository_url text COLLATE "C" NOT NULL,
        reader_login text COLLATE "C" NOT NULL,
        reader_id bigint NOT NULL,
        inputs bytea,
        expire_time timestamptz NOT NULL,
        token_hash bytea,
        review bytea,
        request_digest bytea NOT NULL,
        is_deleted boolean NOT NULL,
        FOREIGN KEY (tenant_id, connection_id) REFERENCES connections,
        UNIQUE (tenant_id, token_hash)
        """,
        key="run_id",
    )
    op.execute("CREATE INDEX replays_of_source_run ON replays (tenant_id, source_run_id)")
    op.execute("CREATE INDEX replays_of_source_task ON replays (tenant_id, source_task_id)")
    op.execute("CREATE INDEX replays_of_owner ON replays (tenant_id, owner)")
