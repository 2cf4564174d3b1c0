"""The trajectory tables. None has a foreign key to `runs`, because a run's rows are purged after it is deleted."""

import sqlalchemy as sa

from wakeline.trajectory.v1.observation_pb2 import ModelCall
from wakeline.trajectory.v1.run_pb2 import Step
from wakeline.type.v1.receipt_pb2 import Receipt
from wakeline_chassis.database.columns import ID, TIME, Proto, UserText, UserTime, column, tenant_table
from wakeline_chassis.database.label_index import Labels

metadata = sa.MetaData()

# The columns that runs can be filtered by. Most are usually empty, and an empty value is not indexed.
FILTERS = ("owner", "agent_id", "model", "session_id", "parent_run_id", "execution_id", "task_id", "pull_request")
# These are indexed in `labels`, because building an index on a large `runs` would block its writers.
REPLAY_FIELDS = ("replay_id", "source_run_id")

# For a tenant or a run that is not in its statistics, PostgreSQL expects one row. It may then look a key up in any
# index that starts with the tenant, and read all of that index for every key. So secondary indexes are partial on this
# always-true condition, and only a query that states the condition can use them.
INDEX_OPT_IN = sa.text("run_id <> ''")

# A writer locks its run's row here, which works before the run exists and after it is gone.
run_ids = tenant_table(
    "run_ids",
    metadata,
    column("run_id", ID),
    # The run's owner at the time of its deletion, or NULL if the run was not deleted.
    column("last_owner", ID, nullable=True),
    # Set when the run is removed. True if it was not an execution's run, so the runtime may still claim its id.
    column("reclaimable", sa.Boolean, nullable=True),
    key=("run_id",),
)

runs = tenant_table(
    "runs",
    metadata,
    column("run_id", ID),
    *(column(name, ID) for name in (*FILTERS, "name", "agent_version", "tier", "root_run_id", *REPLAY_FIELDS)),
    column("start_time", UserTime, nullable=True),
    column("end_time", UserTime, nullable=True),
    column("termination", sa.SmallInteger),
    column("step_total", sa.Integer),
    column("dropped_records", sa.Integer),
    column("labels", sa.JSON),
    column("create_time", TIME),
    column("update_time", TIME),
    # The run's start time or, until that is known, the time at which its first part arrived.
    column("sort_time", UserTime),
    column("claims", sa.JSON, nullable=True),
    column("by_model", sa.JSON),
    column("by_tool", sa.JSON, nullable=True),
    column("step_count", sa.Integer),
    column("dropped_attributes", sa.BigInteger),
    column("revision", sa.Integer),
    column("erased", sa.Boolean),
    column("missing_spans", sa.Integer),
    column("remote_parents", sa.Integer),
    column("may_repeat", sa.Boolean),
    column("shared", sa.Boolean),
    column("unattributed", sa.Boolean),
    sa.Index("runs_newest", "tenant_id", "sort_time", "run_id", postgresql_where=INDEX_OPT_IN),
    sa.Index("runs_oldest", "tenant_id", "create_time", postgresql_where=INDEX_OPT_IN),
    sa.Index("runs_by_termination", "tenant_id", "termination", "sort_time", "run_id", postgresql_where=INDEX_OPT_IN),
    *(
        sa.Index(f"runs_by_{name}", "tenant_id", name, "sort_time", "run_id", postgresql_where=sa.text(f"{name} <> ''"))
        for name in FILTERS
    ),
    key=("run_id",),
)

labels = Labels(time=runs.c.sort_time, key=runs.c.run_id)

# Triggers on `runs`, `steps` and `blocks` queue their changes for the search index.
steps = tenant_table(
    "steps",
    metadata,
    column("run_id", ID),
    column("step_id", ID),
    column("start_time", UserTime),
    column("digest", sa.LargeBinary),
    column("step", Proto(Step)),
    column("texts", sa.JSON),
    # The number of bytes that the step adds to a page of `ListSteps`.
    column("listed_bytes", sa.Integer),
    # `outline` and `parent_id` are set only for steps that are spans.
    column("outline", sa.LargeBinary, nullable=True),
    column("parent_id", ID, nullable=True),
    # Which call a span describes can change, as more of its trace arrives.
    column("call_id", ID, nullable=True),
    sa.Index("steps_in_order", "tenant_id", "run_id", "start_time", "step_id", postgresql_where=INDEX_OPT_IN),
    key=("run_id", "step_id"),
)

# Finds spans by their parent's id and by their response id, which differ in length and so cannot be confused.
span_links = tenant_table(
    "span_links",
    metadata,
    column("run_id", ID),
    column("target", ID),
    column("step_id", ID),
    key=("run_id", "target", "step_id"),
)

span_logs = tenant_table(
    "span_logs",
    metadata,
    column("run_id", ID),
    column("span_id", ID),
    column("position", sa.Integer),
    # Where the records are in `blocks`.
    column("digest", sa.LargeBinary),
    column("size", sa.Integer),
    column("depth", sa.SmallInteger),
    key=("run_id", "span_id", "position"),
)

missing_spans = tenant_table(
    "missing_spans",
    metadata,
    column("run_id", ID),
    column("span_id", ID),
    column("is_remote", sa.Boolean),
    key=("run_id", "span_id", "is_remote"),
)

# These two have rows only for the traces that name several users, or several sessions.
run_users = tenant_table(
    "run_users",
    metadata,
    column("run_id", ID),
    column("owner", ID),
    sa.Index("run_users_by_owner", "tenant_id", "owner", postgresql_where=INDEX_OPT_IN),
    key=("run_id", "owner"),
)
run_sessions = tenant_table(
    "run_sessions",
    metadata,
    column("run_id", ID),
    column("session_id", ID),
    sa.Index("run_sessions_by_session", "tenant_id", "session_id", postgresql_where=INDEX_OPT_IN),
    key=("run_id", "session_id"),
)

# All the text of steps is here. The search index holds its words.
blocks = tenant_table(
    "blocks",
    metadata,
    column("run_id", ID),
    column("digest", sa.LargeBinary),
    column("data", sa.LargeBinary),
    key=("run_id", "digest"),
)

calls = tenant_table(
    "calls",
    metadata,
    column("run_id", ID),
    column("call_id", ID),
    column("call", Proto(ModelCall)),
    column("model", ID),
    column("tally", sa.JSON),
    key=("run_id", "call_id"),
)

# A receipt may arrive before its run.
receipts = tenant_table(
    "receipts",
    metadata,
    column("run_id", ID),
    column("publication_id", ID),
    column("owner", ID),
    column("kind", sa.SmallInteger),
    column("receipt", Proto(Receipt)),
    column("create_time", TIME),
    sa.Index("receipts_oldest", "tenant_id", "create_time", postgresql_where=INDEX_OPT_IN),
    key=("run_id", "publication_id"),
)

# An outcome is kept beside the feedback that it gives, because it may arrive before its run or after a later outcome.
finding_outcomes = tenant_table(
    "finding_outcomes",
    metadata,
    *(column(name, ID) for name in ("run_id", "finding_key", "owner")),
    column("outcome", sa.SmallInteger),
    column("revision", sa.BigInteger),
    column("update_time", TIME),
    sa.Index("finding_outcomes_oldest", "tenant_id", "update_time", postgresql_where=INDEX_OPT_IN),
    key=("run_id", "finding_key"),
)


def _feedback_index(name: str, condition: str, *columns: str) -> sa.Index:
    """Each index has a condition that only its own queries state, so the planner cannot confuse them."""
    return sa.Index(f"feedback_by_{name}", "tenant_id", *columns, postgresql_where=sa.text(condition))


feedback = tenant_table(
    "feedback",
    metadata,
    *(column(name, ID) for name in ("run_id", "step_id", "finding_key", "name", "author", "value")),
    # NULL for a category.
    column("number", sa.Double, nullable=True),
    column("comment", UserText),
    # The order in which a run's items were added.
    column("position", sa.Integer),
    column("create_time", TIME),
    column("update_time", TIME),
    # Copies of the run's columns, so that an index can list the runs that have some feedback.
    column("owner", ID),
    column("sort_time", UserTime),
    _feedback_index("name", "name <> '' AND run_id <> ''", "name", "sort_time", "run_id"),
    _feedback_index("name_and_owner", "name <> '' AND owner <> ''", "name", "owner", "sort_time", "run_id"),
    _feedback_index("value", "value <> '' AND run_id <> ''", "name", "value", "sort_time", "run_id"),
    _feedback_index("value_and_owner", "value <> '' AND owner <> ''", "name", "value", "owner", "sort_time", "run_id"),
    _feedback_index("number", "number > '-infinity'", "name", "number"),
    _feedback_index("author", "author <> ''", "author"),
    key=("run_id", "step_id", "finding_key", "name", "author"),
)

# The columnar tables, which `wakeline_trajectory.columnar` describes. Its times are in microseconds.
run_chunks = tenant_table(
    "run_chunks",
    metadata,
    *(column(name, sa.BigInteger) for name in ("first_slot", "end_slot", "size", "first_time", "last_time")),
    *(column(name, sa.LargeBinary) for name in ("usage", "ids", "labels", "tools", "feedback")),
    key=("first_slot",),
)
run_slots = tenant_table("run_slots", metadata, column("run_id", ID), column("slot", sa.BigInteger), key=("run_id",))
changed_runs = tenant_table(
    "changed_runs",
    metadata,
    sa.Column("change_id", sa.BigInteger, sa.Identity()),
    column("run_id", ID),
    column("backfill_time", UserTime, nullable=True),
    key=("change_id",),
)

daily_spend = tenant_table(
    "daily_spend",
    metadata,
    column("day", sa.Date),
    column("cost", sa.Numeric),
    # When the day's spend was found to have reached the tenant's threshold.
    column("cross_time", TIME, nullable=True),
    sa.Index("daily_spend_crossed", "cross_time"),
    key=("day",),
)

erased_sessions = tenant_table(
    "erased_sessions",
    metadata,
    column("session_id", ID),
    column("owner", ID),
    column("since", TIME, nullable=True),
    column("until", TIME, nullable=True),
    key=("session_id", "owner"),
)

# Runs whose rows are still to be removed.
purges = tenant_table(
    "purges",
    metadata,
    column("run_id", ID),
    column("extent", sa.SmallInteger),
    # For a replay's run that goes with its source: the source's owner, or empty if it had several users.
    column("source_owner", ID, nullable=True),
    key=("run_id",),
)

regression_sets = tenant_table(
    "regression_sets",
    metadata,
    column("owner", ID),
    column("name", ID),
    column("description", UserText),
    column("exempt_from_retention", sa.Boolean),
    column("create_time", TIME),
    key=("owner", "name"),
)

# `owner` and `name` are the set's. A run's rows become `lost` in the transaction that removes or erases it.
regression_set_runs = tenant_table(
    "regression_set_runs",
    metadata,
    column("owner", ID),
    column("name", ID),
    column("run_id", ID),
    column("run_owner", ID),
    column("add_time", TIME),
    # A lost row is only counted. Its `run_id` is random, and its `run_owner` is empty unless that is the set's owner.
    column("lost", sa.Boolean),
    sa.Index("regression_set_runs_by_run", "tenant_id", "run_id", postgresql_where=INDEX_OPT_IN),
    key=("owner", "name", "run_id"),
)
