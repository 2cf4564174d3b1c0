"""Adds the search index, its queue, and the setting that turns search off. No table is rewritten or scanned."""

from alembic import op

from wakeline_chassis.database.ddl import create_tenant_table, open_to_worker

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    create_tenant_table(
        "search_queue",
        """
        kind smallint NOT NULL,
        task_id bigint GENERATED ALWAYS AS IDENTITY,
        source_id text COLLATE "C" NOT NULL,
        item_id text COLLATE "C" NOT NULL,
        first_key bigint NOT NULL
        """,
        key="kind, task_id",
    )
    # Enough to know which tenants have tasks.
    open_to_worker("search_queue", "SELECT (tenant_id)")

    create_tenant_table(
        "search_documents",
        """
        document_id bigint NOT NULL,
        key bigint NOT NULL,
        time timestamptz NOT NULL,
        source_id text COLLATE "C" NOT NULL,
        item_id text COLLATE "C" NOT NULL,
        tags text COLLATE "C" NOT NULL
        """,
        key="document_id",
    )
    op.execute(
        "CREATE UNIQUE INDEX search_documents_by_source ON search_documents (tenant_id, source_id, key)"
        " WHERE source_id <> ''"
    )

    create_tenant_table(
        "search_buckets",
        """
        bucket bigint NOT NULL,
        last_id bigint NOT NULL,
        first_time timestamptz NOT NULL,
        last_time timestamptz NOT NULL,
        removed bytea NOT NULL
        """,
        key="bucket",
    )

    create_tenant_table(
        "search_postings",
        'term text COLLATE "C" NOT NULL, bucket bigint NOT NULL, slots bytea NOT NULL',
        key="term, bucket",
    )
    # A row grows while its bucket fills, and room on its page lets that happen without touching an index.
    op.execute("ALTER TABLE search_postings SET (fillfactor = 85)")
    op.execute("CREATE INDEX search_postings_by_bucket ON search_postings (tenant_id, bucket) WHERE term <> ''")

    op.execute("ALTER TABLE tenant_settings ADD COLUMN search_disabled boolean NOT NULL DEFAULT false")
