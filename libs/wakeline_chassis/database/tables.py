"""The tables that every service has in its own schema."""

import sqlalchemy as sa

from wakeline_chassis.database.columns import ID, TIME, column, tenant_table

metadata = sa.MetaData()

outbox = tenant_table(
    "outbox",
    metadata,
    column("event_id", ID),
    column("type", ID),
    column("payload", sa.LargeBinary),
    column("traceparent", ID),
    column("create_time", TIME),
    sa.Index("outbox_oldest", "create_time"),
    key=("event_id",),
)

inbox = tenant_table(
    "inbox",
    metadata,
    column("event_id", ID),
    column("receive_time", TIME),
    sa.Index("inbox_oldest", "receive_time"),
    key=("event_id",),
)

parked_events = tenant_table(
    "parked_events",
    metadata,
    column("event_id", ID),
    column("type", ID),
    column("payload", sa.LargeBinary),
    column("reason", ID),
    column("park_time", TIME),
    key=("event_id",),
)

# The queue of background work. It holds only ids: the data stays in tables that the worker role cannot read.
work = tenant_table(
    "work",
    metadata,
    column("kind", ID),
    column("subject", ID),
    column("due_time", TIME, nullable=True),
    column("lease_id", sa.Uuid, nullable=True),
    column("lease_end_time", TIME, nullable=True),
    column("failures", sa.Integer),
    column("traceparent", ID),
    sa.CheckConstraint("(lease_id IS NULL) = (lease_end_time IS NULL)"),
    key=("kind", "subject"),
)
work_available = sa.func.coalesce(work.c.lease_end_time, work.c.due_time)
sa.Index("work_available", work.c.kind, work_available)

# At most one row for a tenant. Null means the default.
tenant_settings = tenant_table(
    "tenant_settings",
    metadata,
    column("retention", sa.Interval, nullable=True),
    column("calls_per_second", sa.Integer, nullable=True),
    column("revision", sa.BigInteger),
    column("search_disabled", sa.Boolean),
    column("daily_spend_threshold", sa.Numeric, nullable=True),
    key=(),
)

# The tombstones that erasures leave. `subject` is the digest of a user's name, or empty for the whole tenant.
erasures = tenant_table(
    "erasures",
    metadata,
    column("subject", ID),
    column("erasure_id", ID),
    column("finish_time", TIME, nullable=True),
    sa.UniqueConstraint("tenant_id", "erasure_id"),
    # Every transaction reads this, and nearly always finds it empty.
    sa.Index("erasures_under_way", "tenant_id", postgresql_where=sa.text("finish_time IS NULL")),
    key=("subject", "erasure_id"),
)

# The search index, which `wakeline_chassis.search` describes. It stays empty in a service that offers no search.
search_queue = tenant_table(
    "search_queue",
    metadata,
    column("kind", sa.SmallInteger),
    sa.Column("task_id", sa.BigInteger, sa.Identity(always=True)),
    column("source_id", ID),
    column("item_id", ID),
    column("first_key", sa.BigInteger),
    sa.Column("create_time", TIME, nullable=False, server_default=sa.func.now()),
    key=("kind", "task_id"),
)

# The two secondary indexes are partial on a condition that always holds, so that only a query that states it uses them.
search_documents = tenant_table(
    "search_documents",
    metadata,
    column("document_id", sa.BigInteger),
    column("key", sa.BigInteger),
    column("time", TIME),
    column("source_id", ID),
    column("item_id", ID),
    # The terms for the source's owners and agent under which the document is posted, one to a line.
    column("tags", ID),
    sa.Index(
        "search_documents_by_source",
        *("tenant_id", "source_id", "key"),
        unique=True,
        postgresql_where=sa.text("source_id <> ''"),
    ),
    key=("document_id",),
)

search_postings = tenant_table(
    "search_postings",
    metadata,
    column("term", ID),
    column("bucket", sa.BigInteger),
    column("slots", sa.LargeBinary),
    sa.Index("search_postings_by_bucket", "tenant_id", "bucket", postgresql_where=sa.text("term <> ''")),
    key=("term", "bucket"),
)

search_buckets = tenant_table(
    "search_buckets",
    metadata,
    column("bucket", sa.BigInteger),
    column("last_id", sa.BigInteger),
    column("first_time", TIME),
    column("last_time", TIME),
    # The slots of the removed documents that the bucket's postings still list.
    column("removed", sa.LargeBinary),
    key=("bucket",),
)
