"""Connections, webhooks, tasks and publications."""

from alembic import op

from wakeline_chassis.database.ddl import create_tenant_table, open_to_worker

revision = "0001"
down_revision = None


def upgrade() -> None:
    _connections()
    _tasks()
    _publications()


def _connections() -> None:
    create_tenant_table(
        "connections",
        """
        connection_id text COLLATE "C" NOT NULL,
        owner text COLLATE "C" NOT NULL,
        settings bytea NOT NULL,
        sealed_credentials bytea NOT NULL,
        app_login text COLLATE "C" NOT NULL,
        revision integer NOT NULL,
        digest bytea NOT NULL,
        create_time timestamptz NOT NULL
        """,
        key="connection_id",
    )
    create_tenant_table(
        "installations",
        """
        connection_id text COLLATE "C" NOT NULL,
        installation_id bigint NOT NULL,
        api_url text COLLATE "C" NOT NULL,
        UNIQUE (installation_id, api_url),
        FOREIGN KEY (tenant_id, connection_id) REFERENCES connections
        """,
        key="connection_id",
    )
    open_to_worker("installations", "SELECT")
    create_tenant_table(
        "account_links",
        """
        connection_id text COLLATE "C" NOT NULL,
        github_account_id bigint NOT NULL,
        user_id text COLLATE "C" NOT NULL,
        FOREIGN KEY (tenant_id, connection_id) REFERENCES connections
        """,
        key="connection_id, github_account_id",
    )
    create_tenant_table(
        "deliveries",
        """
        delivery_id text COLLATE "C" NOT NULL,
        connection_id text COLLATE "C" NOT NULL,
        event text COLLATE "C" NOT NULL,
        subject text COLLATE "C" NOT NULL,
        payload bytea NOT NULL,
        status smallint NOT NULL,
        reason text COLLATE "C" NOT NULL,
        task_ids text[] NOT NULL,
        receive_time timestamptz NOT NULL,
        FOREIGN KEY (tenant_id, connection_id) REFERENCES connections
        """,
        key="delivery_id",
    )
    op.execute("CREATE INDEX deliveries_pending ON deliveries (tenant_id, subject) WHERE status = 1")


def _tasks() -> None:
    create_tenant_table(
        "tasks",
        """
        task_id text COLLATE "C" NOT NULL,
        owner text COLLATE "C" NOT NULL,
        connection_id text COLLATE "C" NOT NULL,
        reviewer text COLLATE "C" NOT NULL,
        policy bytea NOT NULL,
        repository_id bigint NOT NULL,
        repository text COLLATE "C" NOT NULL,
        number integer NOT NULL,
        head_sha text COLLATE "C" NOT NULL,
        request_id text COLLATE "C" NOT NULL,
        create_time timestamptz NOT NULL,
        status smallint NOT NULL,
        reason text COLLATE "C" NOT NULL,
        run_id text COLLATE "C" NOT NULL,
        publication_id text COLLATE "C" NOT NULL,
        UNIQUE (tenant_id, repository_id, number, connection_id, reviewer, head_sha, request_id),
        FOREIGN KEY (tenant_id, connection_id) REFERENCES connections
        """,
        key="task_id",
    )
    op.execute("CREATE INDEX tasks_newest ON tasks (tenant_id, create_time, task_id)")
    op.execute("CREATE INDEX tasks_newest_by_owner ON tasks (tenant_id, owner, create_time, task_id)")
    create_tenant_table(
        "attachments",
        """
        run_id text COLLATE "C" NOT NULL,
        task_id text COLLATE "C" NOT NULL,
        token_hash bytea,
        expire_time timestamptz NOT NULL,
        termination smallint NOT NULL,
        UNIQUE (tenant_id, token_hash),
        CHECK (termination = 0 OR token_hash IS NULL),
        FOREIGN KEY (tenant_id, task_id) REFERENCES tasks
        """,
        key="run_id",
    )


def _publications() -> None:
    create_tenant_table(
        "publications",
        """
        publication_id text COLLATE "C" NOT NULL,
        task_id text COLLATE "C" NOT NULL,
        run_id text COLLATE "C" NOT NULL,
        owner text COLLATE "C" NOT NULL,
        subject text COLLATE "C" NOT NULL,
        kind smallint NOT NULL,
        assessment bytea,
        conclusion text COLLATE "C" NOT NULL,
        create_time timestamptz NOT NULL,
        next_attempt_time timestamptz,
        status smallint NOT NULL,
        attempts integer NOT NULL,
        failures integer NOT NULL,
        code text COLLATE "C" NOT NULL,
        UNIQUE (tenant_id, task_id, run_id, kind),
        FOREIGN KEY (tenant_id, task_id) REFERENCES tasks
        """,
        key="publication_id",
    )
    op.execute("CREATE INDEX publications_pending ON publications (tenant_id, subject) WHERE status = 1")
    create_tenant_table(
        "writes",
        """
        task_id text COLLATE "C" NOT NULL,
        kind smallint NOT NULL,
        settle_time timestamptz,
        rejected boolean NOT NULL,
        published bytea NOT NULL,
        completed boolean NOT NULL,
        FOREIGN KEY (tenant_id, task_id) REFERENCES tasks
        """,
        key="task_id, kind",
    )
