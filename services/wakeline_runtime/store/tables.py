"""The runtime's database tables."""

import sqlalchemy as sa

from wakeline.history.v1.entry_pb2 import Entry
from wakeline.history.v1.service_pb2 import AppendEntriesRequest, RenderContextRequest
from wakeline.runtime.v1.execution_pb2 import ExecutionError, ExecutionEvent, Input
from wakeline.runtime.v1.replay_pb2 import Divergence
from wakeline.runtime.v1.service_pb2 import LaunchSettings
from wakeline.trajectory.v1.run_pb2 import RunRecord
from wakeline.type.v1.usage_pb2 import Cost
from wakeline_chassis.database.columns import ID, TIME, Proto, UserText, belongs_to, column, tenant_table

metadata = sa.MetaData()

# Matches the statuses STARTING and RUNNING. It is a literal, because a parameter would not match a partial index.
UNDER_WAY = sa.text("status IN (2, 3)")

executions = tenant_table(
    "executions",
    metadata,
    column("execution_id", ID),
    column("owner", ID),
    column("session_id", ID),
    column("profile", ID),
    column("settings", Proto(LaunchSettings)),
    column("mcp_mode", ID),
    column("create_time", TIME),
    column("launch_digest", sa.LargeBinary),
    column("acp_session_id", ID),
    column("task_id", ID),
    column("request_id", ID, nullable=True),
    column("pull_request", ID),
    column("makes_session", sa.Boolean),
    column("source_session_id", ID),
    column("source_checkpoint_id", ID),
    column("status", sa.SmallInteger),
    column("awaits_slot", sa.Boolean),
    column("turns", sa.Integer),
    column("last_sequence", sa.BigInteger),
    column("commands", sa.BigInteger),
    column("stop", Proto(ExecutionError), nullable=True),
    column("stop_deadline", TIME, nullable=True),
    column("idle_deadline", TIME, nullable=True),
    column("has_workspace", sa.Boolean),
    column("start_time", TIME, nullable=True),
    column("end_time", TIME, nullable=True),
    column("error", Proto(ExecutionError), nullable=True),
    column("exit_code", sa.Integer, nullable=True),
    column("last_answer", UserText),
    column("erased", sa.Boolean),
    column("last_answer_truncated", sa.Boolean, nullable=True),
    column("is_child", sa.Boolean),
    column("replay_id", ID),
    column("source_run_id", ID),
    # A request is launched once, however often it is delivered.
    sa.Index("executions_of_task", "tenant_id", "task_id", "request_id", unique=True),
    # Only one turn may run on a session, or each would answer the other's messages.
    sa.Index("executions_under_way", "tenant_id", "session_id", unique=True, postgresql_where=UNDER_WAY),
    sa.Index("executions_awaiting_slot", "tenant_id", "create_time", postgresql_where=sa.text("awaits_slot")),
    sa.Index("executions_of_session", "tenant_id", "session_id", "create_time", "execution_id"),
    sa.Index("executions_newest", "tenant_id", "create_time", "execution_id"),
    sa.Index("executions_newest_by_owner", "tenant_id", "owner", "create_time", "execution_id"),
    sa.Index("executions_newest_by_profile", "tenant_id", "profile", "create_time", "execution_id"),
    sa.Index("executions_newest_by_status", "tenant_id", "status", "create_time", "execution_id"),
    key=("execution_id",),
)

runs = tenant_table(
    "runs",
    metadata,
    column("run_id", ID),
    column("execution_id", ID),
    column("number", sa.Integer),
    column("input_id", ID),
    column("input_digest", sa.LargeBinary),
    column("provider", ID),
    column("model", ID),
    column("endpoint", ID),
    column("effort", ID),
    column("start_time", TIME, nullable=True),
    column("termination", sa.SmallInteger),
    column("revision", sa.Integer),
    column("step_total", sa.Integer),
    column("unsent_record", Proto(RunRecord), nullable=True),
    column("first_position", sa.BigInteger),
    column("head_position", sa.BigInteger),
    column("head_checkpoint_id", ID),
    column("pending", Proto(AppendEntriesRequest), nullable=True),
    column("begun_call", ID),
    column("open_message", ID),
    column("settled_position", sa.BigInteger),
    column("settled_checkpoint_id", ID),
    column("malformed_replies", sa.Integer),
    column("was_cut_off", sa.Boolean),
    column("stop_reason", ID),
    column("model_calls", sa.Integer),
    column("tokens", sa.BigInteger),
    column("cost", sa.Numeric),
    column("seconds", sa.Double),
    column("result_schema", UserText),
    column("traceparent", ID),
    column("queued_after", sa.BigInteger),
    belongs_to(executions),
    sa.UniqueConstraint("tenant_id", "execution_id", "number"),
    # An input makes one turn, however often it is sent.
    sa.UniqueConstraint("tenant_id", "execution_id", "input_id"),
    key=("run_id",),
)

# A turn's input. It is deleted when the turn ends, unless it never reached the session.
inputs = tenant_table(
    "inputs",
    metadata,
    column("run_id", ID),
    column("entry", Proto(Entry)),
    # A short form of the input, so that GetExecution does not load megabytes.
    column("preview", Proto(Input), nullable=True),
    belongs_to(runs),
    key=("run_id",),
)

events = tenant_table(
    "events",
    metadata,
    column("execution_id", ID),
    column("sequence", sa.BigInteger),
    column("outline", Proto(ExecutionEvent)),
    # The event with its user text, if it has any. Erasing the text is then a single UPDATE.
    column("whole", Proto(ExecutionEvent), nullable=True),
    belongs_to(executions),
    key=("execution_id", "sequence"),
)

recipes = tenant_table(
    "recipes",
    metadata,
    column("run_id", ID),
    column("call_id", ID),
    column("execution_id", ID),
    column("rendering", Proto(RenderContextRequest)),
    column("options_digest", sa.LargeBinary),
    column("body_digest", sa.LargeBinary),
    belongs_to(runs),
    key=("run_id", "call_id"),
)

# Request options hold only the deployment's text, no user's, so a tenant's executions share them.
request_options = tenant_table(
    "request_options", metadata, column("digest", sa.LargeBinary), column("options", sa.LargeBinary), key=("digest",)
)

permissions = tenant_table(
    "permissions",
    metadata,
    column("execution_id", ID),
    column("permission_id", ID),
    column("run_id", ID),
    column("answer", sa.SmallInteger),
    belongs_to(executions),
    key=("execution_id", "permission_id"),
)

# Daily spending is stored apart from the runs' usage, which their owners can delete.
spending = tenant_table("spending", metadata, column("day", sa.Date), column("cost", sa.Numeric), key=("day",))

replays = tenant_table(
    "replays",
    metadata,
    column("replay_id", ID),
    column("owner", ID),
    column("sees_whole_tenant", sa.Boolean),
    column("request_digest", sa.LargeBinary),
    column("profile", ID),
    column("model", ID),
    column("effort", ID),
    column("mcp_mode", ID),
    column("max_cost", sa.Numeric, nullable=True),
    column("concurrency", sa.Integer),
    column("run_count", sa.Integer),
    column("estimated_cost", Proto(Cost)),
    column("cost", sa.Numeric, nullable=True),
    column("status", sa.SmallInteger),
    column("error", Proto(ExecutionError), nullable=True),
    column("create_time", TIME),
    column("end_time", TIME, nullable=True),
    column("deleted", sa.Boolean),
    sa.Index("replays_newest", "tenant_id", "create_time", "replay_id"),
    sa.Index("replays_newest_by_owner", "tenant_id", "owner", "create_time", "replay_id"),
    sa.Index("replays_newest_by_status", "tenant_id", "status", "create_time", "replay_id"),
    key=("replay_id",),
)

# It holds no user text.
replay_runs = tenant_table(
    "replay_runs",
    metadata,
    column("replay_id", ID),
    column("source_run_id", ID),
    column("position", sa.Integer),
    column("source_owner", ID),
    column("source_session_id", ID),
    column("estimated_cost", sa.Numeric, nullable=True),
    column("status", sa.SmallInteger),
    column("skip_reason", Proto(ExecutionError), nullable=True),
    column("session_id", ID),
    column("execution_id", ID),
    column("run_id", ID),
    column("termination", sa.SmallInteger),
    column("recorded_calls", sa.Integer),
    column("matched_calls", sa.Integer),
    column("divergence_count", sa.Integer),
    column("discarded", sa.Boolean),
    belongs_to(replays),
    sa.Index("replay_runs_by_status", "tenant_id", "status", "replay_id", "position"),
    sa.Index("replay_runs_of_source_run", "tenant_id", "source_run_id"),
    sa.Index("replay_runs_of_source_owner", "tenant_id", "source_owner"),
    sa.Index("replay_runs_of_source_session", "tenant_id", "source_session_id"),
    sa.Index("replay_runs_of_session", "tenant_id", "session_id"),
    sa.Index("replay_runs_of_execution", "tenant_id", "execution_id"),
    key=("replay_id", "source_run_id"),
)

replay_calls = tenant_table(
    "replay_calls",
    metadata,
    column("execution_id", ID),
    column("number", sa.Integer),
    column("call_id", ID),
    column("recorded_index", sa.Integer, nullable=True),
    column("divergence", Proto(Divergence), nullable=True),
    belongs_to(executions),
    key=("execution_id", "number"),
)
