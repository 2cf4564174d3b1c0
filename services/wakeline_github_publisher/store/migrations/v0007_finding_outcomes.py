"""Adds published findings with their outcomes, each run's model, and the budget for reading threads."""

from alembic import op

from wakeline_chassis.database.ddl import create_tenant_table

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    create_tenant_table(
        "watches",
        """
        subject text COLLATE "C" NOT NULL,
        task_id text COLLATE "C" NOT NULL,
        active_time timestamptz NOT NULL,
        read_time timestamptz NOT NULL
        """,
        key="subject",
    )
    create_tenant_table(
        "findings",
        """
        subject text COLLATE "C" NOT NULL,
        marker text COLLATE "C" NOT NULL,
        connection_id text COLLATE "C" NOT NULL,
        repository_id bigint NOT NULL,
        repository text COLLATE "C" NOT NULL,
        reviewer text COLLATE "C" NOT NULL,
        owner text COLLATE "C" NOT NULL,
        model text COLLATE "C" NOT NULL,
        category smallint NOT NULL,
        create_time timestamptz NOT NULL,
        finding bytea NOT NULL,
        head_sha text COLLATE "C" NOT NULL,
        url text COLLATE "C" NOT NULL,
        update_time timestamptz NOT NULL,
        outcome smallint NOT NULL,
        revision bigint NOT NULL,
        omitted_sha text COLLATE "C" NOT NULL,
        omission smallint NOT NULL,
        thread_id bigint NOT NULL,
        decision smallint NOT NULL,
        decided_by_login text COLLATE "C" NOT NULL,
        decided_by_id bigint NOT NULL,
        is_outdated boolean NOT NULL,
        outlived_change boolean NOT NULL
        """,
        key="subject, marker",
    )
    create_tenant_table(
        "finding_reports",
        """
        publication_id text COLLATE "C" NOT NULL,
        finding_key text COLLATE "C" NOT NULL,
        subject text COLLATE "C" NOT NULL,
        marker text COLLATE "C" NOT NULL,
        run_id text COLLATE "C" NOT NULL,
        owner text COLLATE "C" NOT NULL,
        FOREIGN KEY (tenant_id, subject, marker) REFERENCES findings ON DELETE CASCADE
        """,
        key="publication_id, finding_key",
    )
    counted = "reviewer, repository, category, model, outcome"
    op.execute(f"CREATE INDEX findings_counted ON findings (tenant_id, create_time) INCLUDE ({counted})")
    op.execute(f"CREATE INDEX findings_of_owner ON findings (tenant_id, owner, create_time) INCLUDE ({counted})")
    op.execute("CREATE INDEX finding_reports_of_run ON finding_reports (tenant_id, run_id)")
    op.execute("CREATE INDEX finding_reports_of_finding ON finding_reports (tenant_id, subject, marker)")
    op.execute("CREATE INDEX finding_reports_of_owner ON finding_reports (tenant_id, owner)")
    op.execute("""ALTER TABLE attachments ADD COLUMN model text COLLATE "C" NOT NULL DEFAULT ''""")
    op.execute("ALTER TABLE throttles ADD COLUMN next_read_time timestamptz NOT NULL DEFAULT 'epoch'")
