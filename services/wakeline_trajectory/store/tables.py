import sqlalchemy as sa

from wakeline.trajectory.v1.observation_pb2 import ModelCall
from wakeline.trajectory.v1.run_pb2 import Step
from wakeline.type.v1.receipt_pb2 import Receipt
from wakeline_chassis.database.columns import ID, TIME, Proto, belongs_to, column, tenant_table
from wakeline_trajectory.domain.tally import COUNTERS

metadata = sa.MetaData()

runs = tenant_table(
    "runs",
    metadata,
    column("run_id", ID),
    column("owner", ID),
    column("parent_run_id", ID),
    column("session_id", ID),
    column("execution_id", ID),
    column("task_id", ID),
    column("pull_request", ID),
    column("agent_id", ID),
    column("agent_version", ID),
    column("tier", ID),
    column("model", ID),
    column("start_time", TIME, nullable=True),
    column("end_time", TIME, nullable=True),
    column("termination", sa.SmallInteger),
    column("step_total", sa.Integer),
    # The start, or until that is known, when the first part arrived.
    column("sort_time", TIME),
    column("step_count", sa.Integer),
    column("revision", sa.Integer),
    *(column(name, sa.Numeric if name == "cost" else sa.BigInteger) for name in COUNTERS),
    sa.Index("runs_newest", "tenant_id", "sort_time", "run_id"),
    sa.Index("runs_newest_by_owner", "tenant_id", "owner", "sort_time", "run_id"),
    key=("run_id",),
)

steps = tenant_table(
    "steps",
    metadata,
    column("run_id", ID),
    column("step_id", ID),
    column("start_time", TIME),
    column("digest", sa.LargeBinary),
    column("step", Proto(Step)),
    belongs_to(runs),
    sa.Index("steps_in_order", "tenant_id", "run_id", "start_time", "step_id"),
    key=("run_id", "step_id"),
)

calls = tenant_table(
    "calls",
    metadata,
    column("run_id", ID),
    column("call_id", ID),
    column("call", Proto(ModelCall)),
    # Kept, so that a later price list never changes what a past call cost.
    column("cost", sa.Numeric, nullable=True),
    belongs_to(runs),
    key=("run_id", "call_id"),
)

# No foreign key: a receipt may arrive before its run.
receipts = tenant_table(
    "receipts",
    metadata,
    column("run_id", ID),
    column("publication_id", ID),
    column("owner", ID),
    column("kind", sa.SmallInteger),
    column("receipt", Proto(Receipt)),
    key=("run_id", "publication_id"),
)
