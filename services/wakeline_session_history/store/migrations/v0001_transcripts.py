"""Sessions, their entries, and large content."""

from wakeline_chassis.database.ddl import create_tenant_table

revision = "0001"
down_revision = None


def upgrade() -> None:
    create_tenant_table(
        "sessions",
        """
        session_id text COLLATE "C" NOT NULL,
        owner text COLLATE "C" NOT NULL,
        name bytea NOT NULL,
        settings bytea NOT NULL,
        labels jsonb NOT NULL,
        digest bytea NOT NULL,
        segment_id uuid NOT NULL,
        head_position bigint NOT NULL,
        create_time timestamptz NOT NULL,
        update_time timestamptz NOT NULL
        """,
        key="session_id",
    )
    create_tenant_table(
        "entries",
        """
        segment_id uuid NOT NULL,
        position bigint NOT NULL,
        entry_id text COLLATE "C" NOT NULL,
        digest bytea NOT NULL,
        body bytea NOT NULL,
        create_time timestamptz NOT NULL,
        UNIQUE (tenant_id, segment_id, entry_id)
        """,
        key="segment_id, position",
    )
    create_tenant_table(
        "chunks",
        """
        segment_id uuid NOT NULL,
        content_id text COLLATE "C" NOT NULL,
        start bigint NOT NULL,
        data bytea NOT NULL
        """,
        key="segment_id, content_id, start",
    )
