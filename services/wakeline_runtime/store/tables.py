import sqlalchemy as sa

from wakeline_chassis.database.columns import ID, TIME, UserText, belongs_to, column, tenant_table

metadata = sa.MetaData()

executions = tenant_table(
    "executions",
    metadata,
    column("execution_id", ID),
    column("owner", ID),
    column("session_id", ID),
    column("task_id", ID),
    column("pull_request", ID),
    column("profile", ID),
    column("create_time", TIME),
    column("status", sa.SmallInteger),
    column("start_time", TIME, nullable=True),
    column("end_time", TIME, nullable=True),
    column("error_reason", ID),
    column("error_message", UserText),
    column("last_answer", UserText),
    # A task is launched once, however often it is requested.
    sa.Index("executions_of_task", "tenant_id", "task_id", unique=True, postgresql_where=sa.text("task_id <> ''")),
    sa.Index("executions_of_session", "tenant_id", "session_id"),
    sa.Index("executions_newest", "tenant_id", "create_time", "execution_id"),
    sa.Index("executions_newest_by_owner", "tenant_id", "owner", "create_time", "execution_id"),
    key=("execution_id",),
)

runs = tenant_table(
    "runs",
    metadata,
    column("run_id", ID),
    column("execution_id", ID),
    column("number", sa.Integer),
    column("input_id", ID),
    column("prompt", UserText),
    column("provider", ID),
    column("model", ID),
    column("start_time", TIME, nullable=True),
    column("termination", sa.SmallInteger),
    column("step_total", sa.Integer),
    belongs_to(executions),
    sa.UniqueConstraint("tenant_id", "execution_id", "number"),
    key=("run_id",),
)
