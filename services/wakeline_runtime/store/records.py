"""An execution and its turns, as they are stored."""

from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal

from wakeline.history.v1.service_pb2 import AppendEntriesRequest, RenderContextRequest
from wakeline.runtime.v1 import execution_pb2
from wakeline.runtime.v1.execution_pb2 import (
    PERMISSION_ANSWER_UNSPECIFIED,
    ExecutionError,
    ExecutionStatus,
    PermissionAnswer,
)
from wakeline.runtime.v1.service_pb2 import LaunchSettings
from wakeline.trajectory.v1.run_pb2 import RunRecord
from wakeline.type.v1 import termination_pb2
from wakeline.type.v1.termination_pb2 import Termination
from wakeline_runtime.errors import TurnFailed

PENDING = execution_pb2.EXECUTION_STATUS_PENDING
STARTING = execution_pb2.EXECUTION_STATUS_STARTING
RUNNING = execution_pb2.EXECUTION_STATUS_RUNNING
READY = execution_pb2.EXECUTION_STATUS_READY
COMPLETED = execution_pb2.EXECUTION_STATUS_COMPLETED
FAILED = execution_pb2.EXECUTION_STATUS_FAILED
STOPPED = execution_pb2.EXECUTION_STATUS_STOPPED
# A replica holds it, or did until it died.
UNDER_WAY = (STARTING, RUNNING)

MAX_TURNS = 10_000
MAX_WAITING_TURNS = 100


@dataclass(frozen=True, slots=True)
class Execution:
    execution_id: str
    owner: str
    session_id: str
    profile: str
    # With every default filled in, and without what has a column of its own or belongs to the first input.
    settings: LaunchSettings
    mcp_mode: str
    create_time: datetime
    launch_digest: bytes = b""
    acp_session_id: str = ""

    task_id: str = ""
    # Which of the task's requests this is for. None if a caller launched it.
    request_id: str | None = None
    pull_request: str = ""
    # Its first turn makes its session: as a fork, if these name a checkpoint.
    makes_session: bool = True
    source_session_id: str = ""
    source_checkpoint_id: str = ""

    status: ExecutionStatus.ValueType = PENDING
    # Pending, and passed over because its tenant is at its limit or its session is in use.
    awaits_slot: bool = False
    turns: int = 0
    last_sequence: int = 0
    # Counts what the replica that holds it must hear of: stops, modes and permissions.
    commands: int = 0
    # Once it has been told to stop: why, and when its grace ends.
    stop: ExecutionError | None = None
    stop_deadline: datetime | None = None
    idle_deadline: datetime | None = None
    # It was made. If it is missing it was lost, and an empty one must not take its place.
    has_workspace: bool = False

    start_time: datetime | None = None
    end_time: datetime | None = None
    error: ExecutionError | None = None
    exit_code: int | None = None
    last_answer: str = ""
    # None if it has no answer, or if release 0.1.0 stored that.
    last_answer_truncated: bool | None = None
    erased: bool = False

    @property
    def accepts_commands(self) -> bool:
        return not (self.end_time or self.stop)


@dataclass(frozen=True, slots=True)
class Run:
    run_id: str
    execution_id: str
    # Counts the execution's turns from 1.
    number: int
    input_id: str
    input_digest: bytes
    # Fixed before the first request. A conversation begun with one provider must not go on to another because
    # the configuration changed in between.
    provider: str = ""
    model: str = ""
    endpoint: str = ""
    effort: str = ""
    start_time: datetime | None = None
    termination: Termination.ValueType = termination_pb2.TERMINATION_UNSPECIFIED

    # From here on, what a replica needs in order to go on where another left off.
    # Counts the journal's commits, so that one whose answer was lost is not made twice.
    revision: int = 0
    # How many steps have been recorded.
    step_total: int = 0
    # What has been recorded and is not yet in the outbox.
    unsent_record: RunRecord | None = None
    # Where the turn begins in its session. 0 until its input is on the way there.
    first_position: int = 0
    # The session's head as this run left it, before `pending`.
    head_position: int = 0
    head_checkpoint_id: str = ""
    # Committed here, and perhaps not yet in the session.
    pending: AppendEntriesRequest | None = None
    # The entry of the tool call that was begun last, among those that are not safe to repeat.
    begun_call: str = ""
    # The reply that subscribers have had part of, and the session has not.
    open_message: str = ""
    # A summary may stand in for the session up to here. What follows has not yet been answered.
    settled_position: int = 0
    settled_checkpoint_id: str = ""
    # How many replies in a row held a malformed call, or needed a reminder.
    malformed_replies: int = 0
    was_cut_off: bool = False
    # An outside agent's, once it has answered the prompt.
    stop_reason: str = ""
    model_calls: int = 0
    tokens: int = 0
    cost: Decimal = Decimal()
    seconds: float = 0


@dataclass(frozen=True, slots=True)
class TurnResult:
    termination: Termination.ValueType
    answer: str = ""
    error: ExecutionError | None = None
    exit_code: int | None = None

    def next_status(self, execution: Execution, *, more_turns: bool) -> ExecutionStatus.ValueType:
        """What becomes of the execution. After a limit it can go on, since "continue" is what a person would say."""
        if execution.stop or self.termination == termination_pb2.TERMINATION_STOPPED:
            return STOPPED
        if self.termination == termination_pb2.TERMINATION_FAILED:
            return FAILED
        if more_turns:
            return PENDING
        if not execution.settings.end_when_idle:
            return READY
        return FAILED if self.error else COMPLETED


def completed(answer: str) -> TurnResult:
    return TurnResult(termination_pb2.TERMINATION_COMPLETED, answer)


def failed(failure: TurnFailed, answer: str = "") -> TurnResult:
    error = ExecutionError(reason=failure.reason, message=failure.message, stderr_tail=failure.stderr_tail)
    return TurnResult(failure.termination, answer, error, failure.exit_code)


def stopped(why: ExecutionError) -> TurnResult:
    return TurnResult(termination_pb2.TERMINATION_STOPPED, error=why)


SESSION_DELETED = ExecutionError(reason="SESSION_DELETED", message="The execution's session was deleted.")


@dataclass(frozen=True, slots=True)
class Permission:
    execution_id: str
    permission_id: str
    run_id: str
    # Unspecified while it waits.
    answer: PermissionAnswer.ValueType = PERMISSION_ANSWER_UNSPECIFIED


@dataclass(frozen=True, slots=True)
class RequestSnapshot:
    run_id: str
    call_id: str
    execution_id: str
    # It names a checkpoint, which no rewind or later summary changes.
    rendering: RenderContextRequest
    # Options are the same from call to call, so they are stored once, under this.
    options_digest: bytes
    body_digest: bytes
