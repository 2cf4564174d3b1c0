"""The stored records of replays."""

from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal

from wakeline.runtime.v1 import replay_pb2
from wakeline.runtime.v1.execution_pb2 import ExecutionError
from wakeline.runtime.v1.replay_pb2 import Divergence, ReplayRunStatus, ReplayStatus
from wakeline.type.v1.termination_pb2 import TERMINATION_UNSPECIFIED, Termination
from wakeline.type.v1.usage_pb2 import Cost

PENDING = replay_pb2.REPLAY_RUN_STATUS_PENDING
RUNNING = replay_pb2.REPLAY_RUN_STATUS_RUNNING
COMPLETED = replay_pb2.REPLAY_RUN_STATUS_COMPLETED
FAILED = replay_pb2.REPLAY_RUN_STATUS_FAILED
SKIPPED = replay_pb2.REPLAY_RUN_STATUS_SKIPPED

# Of each run's divergences, only the first are described. The others are only counted.
MAX_DESCRIBED_DIVERGENCES = 20
MAX_DIVERGENCE_BYTES = 512


@dataclass(frozen=True, slots=True)
class Replay:
    """A request to run the inputs of past runs again on one profile."""

    replay_id: str
    owner: str
    # Whether its owner could see all of the tenant's data when they asked for it.
    sees_whole_tenant: bool
    request_digest: bytes
    profile: str
    # As `provider:model`.
    model: str
    effort: str
    # Empty lets each run take its source's mode.
    mcp_mode: str
    max_cost: Decimal | None
    concurrency: int
    # The number of runs that it was created with.
    run_count: int
    estimated_cost: Cost
    # What its model calls have cost so far. None if the model has no price.
    cost: Decimal | None
    create_time: datetime
    status: ReplayStatus.ValueType = replay_pb2.REPLAY_STATUS_RUNNING
    # Once this is set, no further run starts.
    error: ExecutionError | None = None
    end_time: datetime | None = None
    # The row of a deleted replay stays, so that its id is never used again.
    deleted: bool = False

    @property
    def member(self) -> str | None:
        """The user whose own rights limit what the replay may read, or None if its owner sees the whole tenant."""
        return None if self.sees_whole_tenant else self.owner

    @property
    def has_reached_cost_limit(self) -> bool:
        return self.max_cost is not None and (self.cost or 0) >= self.max_cost


@dataclass(frozen=True, slots=True)
class ReplayRun:
    """One source run of a replay, and the execution that repeats it."""

    replay_id: str
    source_run_id: str
    position: int
    # Empty for a trace that names several users.
    source_owner: str
    source_session_id: str
    # None if the source's tokens or the model's price are unknown.
    estimated_cost: Decimal | None
    status: ReplayRunStatus.ValueType = PENDING
    skip_reason: ExecutionError | None = None
    # Chosen when the run becomes RUNNING and before the session is made, so that a retry makes the same session.
    session_id: str = ""
    # Empty while a RUNNING run's session is being made.
    execution_id: str = ""
    run_id: str = ""
    termination: Termination.ValueType = TERMINATION_UNSPECIFIED
    recorded_calls: int = 0
    matched_calls: int = 0
    divergence_count: int = 0
    # The run is hidden, and its replay's worker has yet to delete its session and this row.
    discarded: bool = False


@dataclass(frozen=True, slots=True)
class ReplayCall:
    """How a replay answered one tool call. A replica that takes over the turn answers that call in the same way."""

    execution_id: str
    # Counts the execution's calls from 1.
    number: int
    call_id: str
    # Which of the record's calls it matched. None means that it diverged.
    recorded_index: int | None = None
    divergence: Divergence | None = None
