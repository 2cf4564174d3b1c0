"""The SQLAlchemy definitions of the publisher's tables."""

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import JSONB

from wakeline.publisher.v1.assessment_pb2 import Finding
from wakeline.publisher.v1.connection_pb2 import ConnectionSettings, Reviewer
from wakeline.publisher.v1.policy_pb2 import Policy
from wakeline.publisher.v1.review_context_pb2 import ReviewInputs
from wakeline.publisher.v1.service_pb2 import GetPublicationResponse
from wakeline.publisher.v1.task_pb2 import CarriedOver
from wakeline.type.v1.receipt_pb2 import Receipt
from wakeline_chassis.database.columns import ID, TIME, Proto, UserText, belongs_to, column, tenant_table

metadata = sa.MetaData()

connections = tenant_table(
    "connections",
    metadata,
    column("connection_id", ID),
    column("owner", ID),
    column("settings", Proto(ConnectionSettings)),
    column("sealed_credentials", sa.LargeBinary),
    column("app_login", ID),
    column("permissions", JSONB),
    column("digest", sa.LargeBinary),
    column("create_time", TIME),
    column("recovered_time", TIME),
    column("status", sa.SmallInteger),
    column("revision", sa.Integer),
    column("generation", sa.Integer),
    key=("connection_id",),
)

# Routes a webhook to its tenant, and so is read across tenants. It holds no secret.
installations = tenant_table(
    "installations",
    metadata,
    column("connection_id", ID),
    column("installation_id", sa.BigInteger),
    column("api_url", ID),
    belongs_to(connections),
    # An installation belongs to one tenant alone.
    sa.UniqueConstraint("installation_id", "api_url"),
    key=("connection_id",),
)

# Each installation's rate limit state, which all replicas share.
throttles = tenant_table(
    "throttles",
    metadata,
    column("connection_id", ID),
    column("resume_time", TIME),
    column("next_write_time", TIME),
    column("next_read_time", TIME),
    belongs_to(connections),
    key=("connection_id",),
)

policy_revisions = tenant_table(
    "policy_revisions",
    metadata,
    column("connection_id", ID),
    column("name", ID),
    column("revision", sa.Integer),
    column("reviewer", Proto(Reviewer)),
    column("author", ID),
    column("create_time", TIME),
    belongs_to(connections),
    key=("connection_id", "name", "revision"),
)

account_links = tenant_table(
    "account_links",
    metadata,
    column("connection_id", ID),
    column("github_account_id", sa.BigInteger),
    column("login", ID),
    column("user_id", ID),
    belongs_to(connections),
    sa.Index("account_links_of_user", "tenant_id", "user_id"),
    key=("connection_id", "github_account_id"),
)

# Pending deliveries. The condition is literal SQL, so that a prepared statement can use the partial index.
UNDISPATCHED = sa.text("status = 1")

deliveries = tenant_table(
    "deliveries",
    metadata,
    column("delivery_id", ID),
    column("connection_id", ID),
    column("event", ID),
    column("pull_request", ID),
    column("subject", ID),
    column("payload", sa.LargeBinary),
    column("status", sa.SmallInteger),
    column("reason", ID),
    column("task_ids", sa.ARRAY(sa.Text)),
    column("create_time", TIME),
    column("person_login", ID),
    column("person_id", sa.BigInteger),
    belongs_to(connections),
    sa.Index("deliveries_pending", "tenant_id", "subject", postgresql_where=UNDISPATCHED),
    sa.Index("deliveries_newest", "tenant_id", "create_time", "delivery_id"),
    sa.Index("deliveries_pull_request", "tenant_id", "pull_request", "create_time", "delivery_id"),
    sa.Index("deliveries_by_status", "tenant_id", "status", "create_time", "delivery_id"),
    key=("delivery_id",),
)

# Lets a repeated RequestReview or OpenTask find its first result, although the head has moved since.
requests = tenant_table(
    "requests",
    metadata,
    column("request_id", ID),
    column("requester", ID),
    column("digest", sa.LargeBinary),
    column("task_ids", sa.ARRAY(sa.Text)),
    key=("request_id",),
)

tasks = tenant_table(
    "tasks",
    metadata,
    column("task_id", ID),
    column("connection_id", ID),
    column("reviewer", ID),
    column("repository_id", sa.BigInteger),
    column("number", sa.Integer),
    column("head_sha", ID),
    column("origin_id", ID),
    column("create_time", TIME),
    column("owner", ID),
    column("repository", ID),
    column("generation", sa.Integer),
    column("assigned_profile", ID),
    column("agent_profile", ID),
    column("policy", Proto(Policy)),
    column("policy_revision", sa.Integer),
    column("request_id", ID),
    column("trigger", sa.SmallInteger),
    column("initiator_login", ID),
    column("initiator_id", sa.BigInteger),
    column("initiator_is_bot", sa.Boolean),
    column("expects_review", sa.Boolean),
    column("prompt", UserText),
    column("comment_id", sa.BigInteger),
    column("thread_id", sa.BigInteger),
    column("status", sa.SmallInteger),
    column("reason", ID),
    column("run_id", ID),
    column("publication_id", ID),
    column("base_ref", ID),
    column("base_sha", ID),
    column("diff_size", ID),
    column("replaced", ID),
    column("carried_over", Proto(CarriedOver)),
    belongs_to(connections),
    # A reviewer gets one task for a commit and a request, however many webhooks report them.
    sa.UniqueConstraint("tenant_id", "repository_id", "number", "connection_id", "reviewer", "head_sha", "origin_id"),
    sa.Index("tasks_newest", "tenant_id", "create_time", "task_id"),
    sa.Index("tasks_newest_by_owner", "tenant_id", "owner", "create_time", "task_id"),
    sa.Index("tasks_by_status", "tenant_id", "status", "create_time", "task_id"),
    sa.Index("tasks_of_repository", "tenant_id", "repository", "create_time", "task_id"),
    key=("task_id",),
)

attachments = tenant_table(
    "attachments",
    metadata,
    column("run_id", ID),
    column("task_id", ID),
    column("create_time", TIME),
    column("expire_time", TIME),
    column("token_hash", sa.LargeBinary, nullable=True),
    column("low_trust", sa.Boolean),
    column("termination", sa.SmallInteger),
    column("model", ID),
    belongs_to(tasks),
    sa.UniqueConstraint("tenant_id", "token_hash"),
    # A run that has ended has no token.
    sa.CheckConstraint("termination = 0 OR token_hash IS NULL"),
    sa.Index("attachments_of_task", "tenant_id", "task_id"),
    key=("run_id",),
)

# What each run that reviews was given, and GitHub could not show again.
review_inputs = tenant_table(
    "review_inputs",
    metadata,
    column("run_id", ID),
    column("task_id", ID),
    column("inputs", Proto(ReviewInputs)),
    # The changed files, compressed, if a comparison of the two commits does not list them all.
    column("files", sa.LargeBinary, nullable=True),
    belongs_to(tasks),
    sa.Index("review_inputs_of_task", "tenant_id", "task_id"),
    key=("run_id",),
)

# A replay has no row in `tasks`, `attachments` or `publications`, which are all that the publication worker reads.
replays = tenant_table(
    "replays",
    metadata,
    column("run_id", ID),
    column("source_run_id", ID),
    column("source_task_id", ID),
    column("owner", ID),
    column("connection_id", ID),
    column("repository_id", sa.BigInteger),
    column("repository", ID),
    column("repository_url", ID),
    column("reader_login", ID),
    column("reader_id", sa.BigInteger),
    column("inputs", Proto(ReviewInputs), nullable=True),
    column("expire_time", TIME),
    column("token_hash", sa.LargeBinary, nullable=True),
    column("review", Proto(GetPublicationResponse), nullable=True),
    column("request_digest", sa.LargeBinary),
    column("is_deleted", sa.Boolean),
    belongs_to(connections),
    sa.UniqueConstraint("tenant_id", "token_hash"),
    sa.Index("replays_of_source_run", "tenant_id", "source_run_id"),
    sa.Index("replays_of_source_task", "tenant_id", "source_task_id"),
    sa.Index("replays_of_owner", "tenant_id", "owner"),
    key=("run_id",),
)

# Publications that await a retry. The condition is literal SQL, so that a prepared statement can use its index.
RETRIED = sa.text("status = 1 AND attempts > 0 AND next_attempt_time IS NOT NULL")

# An assessment is stored in `arguments`, on the same row as the intent to publish it, so neither exists alone.
publications = tenant_table(
    "publications",
    metadata,
    column("publication_id", ID),
    column("task_id", ID),
    column("request_id", ID),
    column("run_id", ID),
    column("owner", ID),
    column("subject", ID),
    column("kind", sa.SmallInteger),
    column("create_time", TIME),
    column("next_attempt_time", TIME, nullable=True),
    column("tool", ID),
    column("key", ID),
    column("arguments", sa.LargeBinary),
    column("request_digest", sa.LargeBinary),
    column("excerpts", sa.LargeBinary),
    column("withheld", sa.LargeBinary),
    column("slot", ID),
    column("thread_id", sa.BigInteger),
    column("conclusion", ID),
    column("status", sa.SmallInteger),
    column("attempts", sa.Integer),
    column("failures", sa.Integer),
    column("code", ID),
    column("detail", ID),
    column("cancel_requested", sa.Boolean),
    belongs_to(tasks),
    # A repeated call finds its first publication here.
    sa.UniqueConstraint("tenant_id", "task_id", "run_id", "tool", "key"),
    sa.Index("publications_of_subject", "tenant_id", "subject", "status"),
    sa.Index("publications_newest", "tenant_id", "create_time", "publication_id"),
    sa.Index("publications_by_status", "tenant_id", "status", "create_time", "publication_id"),
    sa.Index("publications_retried", "create_time", postgresql_where=RETRIED),
    key=("publication_id",),
)

writes = tenant_table(
    "writes",
    metadata,
    column("task_id", ID),
    column("request_id", ID),
    column("slot", ID),
    column("settle_time", TIME, nullable=True),
    column("sends", sa.Integer),
    column("rejected", sa.Boolean),
    column("refused_keys", sa.ARRAY(sa.Text)),
    column("published", Proto(Receipt)),
    column("rank", sa.SmallInteger),
    column("version", ID),
    column("confirmed", sa.Boolean),
    belongs_to(tasks),
    key=("task_id", "request_id", "slot"),
)

# A finding's thread, and the task that last reported it, to which a reply returns.
threads = tenant_table(
    "threads",
    metadata,
    column("connection_id", ID),
    column("github_id", sa.BigInteger),
    column("task_id", ID),
    column("resolved", sa.Boolean),
    belongs_to(tasks),
    sa.Index("threads_of_task", "tenant_id", "task_id"),
    key=("connection_id", "github_id"),
)

watches = tenant_table(
    "watches",
    metadata,
    column("subject", ID),
    column("task_id", ID),
    column("active_time", TIME),
    column("read_time", TIME),
    key=("subject",),
)

# With these columns in an index, counting findings reads none of their text.
_COUNTED = ["reviewer", "repository", "category", "model", "outcome"]

findings = tenant_table(
    "findings",
    metadata,
    *(column(name, ID) for name in ("subject", "marker", "connection_id", "repository", "reviewer", "owner", "model")),
    column("repository_id", sa.BigInteger),
    column("category", sa.SmallInteger),
    column("create_time", TIME),
    column("finding", Proto(Finding)),
    column("head_sha", ID),
    column("url", ID),
    column("update_time", TIME),
    column("outcome", sa.SmallInteger),
    column("revision", sa.BigInteger),
    column("omitted_sha", ID),
    column("omission", sa.SmallInteger),
    column("thread_id", sa.BigInteger),
    column("decision", sa.SmallInteger),
    column("decided_by_login", ID),
    column("decided_by_id", sa.BigInteger),
    column("is_outdated", sa.Boolean),
    column("outlived_change", sa.Boolean),
    sa.Index("findings_counted", "tenant_id", "create_time", postgresql_include=_COUNTED),
    sa.Index("findings_of_owner", "tenant_id", "owner", "create_time", postgresql_include=_COUNTED),
    key=("subject", "marker"),
)

# Which published finding a key of an assessment stands for. Each review that repeats a finding adds a row.
finding_reports = tenant_table(
    "finding_reports",
    metadata,
    *(column(name, ID) for name in ("publication_id", "finding_key", "subject", "marker", "run_id", "owner")),
    sa.ForeignKeyConstraint(["tenant_id", "subject", "marker"], list(findings.primary_key), ondelete="CASCADE"),
    sa.Index("finding_reports_of_finding", "tenant_id", "subject", "marker"),
    sa.Index("finding_reports_of_run", "tenant_id", "run_id"),
    sa.Index("finding_reports_of_owner", "tenant_id", "owner"),
    key=("publication_id", "finding_key"),
)

approvals = tenant_table(
    "approvals",
    metadata,
    column("approval_id", ID),
    column("task_id", ID),
    column("run_id", ID),
    column("tool", ID),
    column("arguments", UserText),
    column("publication_id", ID),
    column("create_time", TIME),
    column("status", sa.SmallInteger),
    column("decided_by", ID),
    belongs_to(tasks),
    sa.Index("approvals_of_task", "tenant_id", "task_id"),
    sa.Index("approvals_newest", "tenant_id", "create_time", "approval_id"),
    sa.Index("approvals_by_status", "tenant_id", "status", "create_time", "approval_id"),
    key=("approval_id",),
)

activity = tenant_table(
    "activity",
    metadata,
    column("activity_id", ID),
    column("create_time", TIME),
    column("connection_id", ID),
    column("task_id", ID),
    column("action", ID),
    column("detail", ID),
    column("actor", ID),
    sa.Index("activity_newest", "tenant_id", "create_time", "activity_id"),
    sa.Index("activity_of_task", "tenant_id", "task_id", "create_time", "activity_id"),
    key=("activity_id",),
)
