import sqlalchemy as sa

from wakeline.publisher.v1.assessment_pb2 import Assessment
from wakeline.publisher.v1.connection_pb2 import DELIVERY_STATUS_PENDING, ConnectionSettings, Policy
from wakeline.type.v1.receipt_pb2 import PUBLICATION_STATUS_PENDING, Receipt
from wakeline_chassis.database.columns import ID, TIME, Proto, belongs_to, column, tenant_table

metadata = sa.MetaData()

connections = tenant_table(
    "connections",
    metadata,
    column("connection_id", ID),
    column("owner", ID),
    column("settings", Proto(ConnectionSettings)),
    column("sealed_credentials", sa.LargeBinary),
    column("app_login", ID),
    column("revision", sa.Integer),
    column("digest", sa.LargeBinary),
    column("create_time", TIME),
    key=("connection_id",),
)

# Routes a webhook to its tenant, and so is read across tenants. It holds no secret.
installations = tenant_table(
    "installations",
    metadata,
    column("connection_id", ID),
    column("installation_id", sa.BigInteger),
    column("api_url", ID),
    # An installation belongs to one tenant alone.
    sa.UniqueConstraint("installation_id", "api_url"),
    belongs_to(connections),
    key=("connection_id",),
)

account_links = tenant_table(
    "account_links",
    metadata,
    column("connection_id", ID),
    column("github_account_id", sa.BigInteger),
    column("user_id", ID),
    belongs_to(connections),
    key=("connection_id", "github_account_id"),
)

deliveries = tenant_table(
    "deliveries",
    metadata,
    column("delivery_id", ID),
    column("connection_id", ID),
    column("event", ID),
    column("subject", ID),
    column("payload", sa.LargeBinary),
    column("status", sa.SmallInteger),
    column("reason", ID),
    column("task_ids", sa.ARRAY(sa.Text)),
    column("receive_time", TIME),
    belongs_to(connections),
    sa.Index(
        "deliveries_pending", "tenant_id", "subject", postgresql_where=sa.text(f"status = {DELIVERY_STATUS_PENDING}")
    ),
    key=("delivery_id",),
)

tasks = tenant_table(
    "tasks",
    metadata,
    column("task_id", ID),
    column("owner", ID),
    column("connection_id", ID),
    column("reviewer", ID),
    column("policy", Proto(Policy)),
    column("repository_id", sa.BigInteger),
    column("repository", ID),
    column("number", sa.Integer),
    column("head_sha", ID),
    column("request_id", ID),
    column("create_time", TIME),
    column("status", sa.SmallInteger),
    column("reason", ID),
    column("run_id", ID),
    column("publication_id", ID),
    belongs_to(connections),
    # One task for what a marker names, however many webhooks tell of it.
    sa.UniqueConstraint("tenant_id", "repository_id", "number", "connection_id", "reviewer", "head_sha", "request_id"),
    sa.Index("tasks_newest", "tenant_id", "create_time", "task_id"),
    sa.Index("tasks_newest_by_owner", "tenant_id", "owner", "create_time", "task_id"),
    key=("task_id",),
)

attachments = tenant_table(
    "attachments",
    metadata,
    column("run_id", ID),
    column("task_id", ID),
    column("token_hash", sa.LargeBinary, nullable=True),
    column("expire_time", TIME),
    column("termination", sa.SmallInteger),
    belongs_to(tasks),
    sa.UniqueConstraint("tenant_id", "token_hash"),
    # A run that has ended opens nothing.
    sa.CheckConstraint("termination = 0 OR token_hash IS NULL"),
    key=("run_id",),
)

publications = tenant_table(
    "publications",
    metadata,
    column("publication_id", ID),
    column("task_id", ID),
    column("run_id", ID),
    column("owner", ID),
    column("subject", ID),
    column("kind", sa.SmallInteger),
    # On the same row as the intent to publish it, so that neither can exist without the other.
    column("assessment", Proto(Assessment), nullable=True),
    column("conclusion", ID),
    column("create_time", TIME),
    column("next_attempt_time", TIME, nullable=True),
    column("status", sa.SmallInteger),
    column("attempts", sa.Integer),
    column("failures", sa.Integer),
    column("code", ID),
    belongs_to(tasks),
    sa.UniqueConstraint("tenant_id", "task_id", "run_id", "kind"),
    sa.Index(
        "publications_pending",
        "tenant_id",
        "subject",
        postgresql_where=sa.text(f"status = {PUBLICATION_STATUS_PENDING}"),
    ),
    key=("publication_id",),
)

writes = tenant_table(
    "writes",
    metadata,
    column("task_id", ID),
    column("kind", sa.SmallInteger),
    column("settle_time", TIME, nullable=True),
    column("rejected", sa.Boolean),
    column("published", Proto(Receipt)),
    column("completed", sa.Boolean),
    belongs_to(tasks),
    key=("task_id", "kind"),
)
