"""The runtime's stored records, and the result of a turn."""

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
# The statuses in which a replica holds the execution's lease, or did until it crashed.
UNDER_WAY = (STARTING, RUNNING)

MAX_TURNS = 10_000
MAX_WAITING_TURNS = 100


@dataclass(frozen=True, slots=True)
class Execution:
    """An agent's conversation on one session, made up of turns that run one at a time."""

    execution_id: str
    owner: str
    session_id: str
    profile: str
    # The launch's settings with defaults applied, minus the first input and the fields that have their own column.
    settings: LaunchSettings
    mcp_mode: str
    create_time: datetime
    launch_digest: bytes = b""
    acp_session_id: str = ""

    task_id: str = ""
    # The publisher's request that launched the execution. None if a caller launched it.
    request_id: str | None = None
    pull_request: str = ""
    # Whether the first turn creates the session. If a source checkpoint is set, the session is a fork of that.
    makes_session: bool = True
    source_session_id: str = ""
    source_checkpoint_id: str = ""
    # The runtime started the execution for another run, whose replica runs it and which uses its result.
    is_child: bool = False
    # The replay that launched the execution or its parent, and the run that it repeats. It must have no side effects.
    replay_id: str = ""
    source_run_id: str = ""

    status: ExecutionStatus.ValueType = PENDING
    # The execution is pending because its tenant is at the concurrency limit or its session is in use.
    awaits_slot: bool = False
    turns: int = 0
    last_sequence: int = 0
    # Counts stops, mode changes and permission answers. The replica that runs the turn watches this number.
    commands: int = 0
    # Set by a stop request: the reason, and the end of the grace period.
    stop: ExecutionError | None = None
    stop_deadline: datetime | None = None
    idle_deadline: datetime | None = None
    # The workspace was created. If it is missing later it was lost, and must not be replaced by an empty one.
    has_workspace: bool = False

    start_time: datetime | None = None
    end_time: datetime | None = None
    error: ExecutionError | None = None
    exit_code: int | None = None
    last_answer: str = ""
    # None if there is no answer, or if release 0.1.0 stored the answer.
    last_answer_truncated: bool | None = None
    erased: bool = False

    @property
    def replays_review(self) -> bool:
        return bool(self.replay_id and self.pull_request) and not self.is_child

    @property
    def accepts_commands(self) -> bool:
        return not (self.end_time or self.stop)


@dataclass(frozen=True, slots=True)
class Run:
    """The stored progress of one turn."""

    run_id: str
    execution_id: str
    # Counts the execution's turns from 1.
    number: int
    input_id: str
    input_digest: bytes
    # The JSON Schema that the answer must match, if any.
    result_schema: str = ""
    # The trace context of the request that queued the turn.
    traceparent: str = ""
    # The sequence number of the execution's last event before the turn was queued. 0 if release 0.1.0 queued it.
    queued_after: int = 0
    # Pinned before the first request, so that a configuration change cannot switch providers in mid-conversation.
    provider: str = ""
    model: str = ""
    endpoint: str = ""
    effort: str = ""
    start_time: datetime | None = None
    termination: Termination.ValueType = termination_pb2.TERMINATION_UNSPECIFIED

    # The remaining fields let another replica resume the turn after failover.
    # Counts the turn's commits, which makes retrying a commit idempotent.
    revision: int = 0
    # How many steps have been recorded.
    step_total: int = 0
    # Trajectory data that is committed here but not yet in the outbox.
    unsent_record: RunRecord | None = None
    # The session position of the turn's first entry. 0 until the turn's input is queued for the session.
    first_position: int = 0
    # The session's head as this run left it, before `pending`.
    head_position: int = 0
    head_checkpoint_id: str = ""
    # Entries that are committed here, and may not have reached the session yet.
    pending: AppendEntriesRequest | None = None
    # The entry id of the last non-idempotent tool call that was started.
    begun_call: str = ""
    # The id of a reply that was partly streamed to subscribers and is not in the session yet.
    open_message: str = ""
    # A summary may replace the session up to this position. The model has not replied to later entries yet.
    settled_position: int = 0
    settled_checkpoint_id: str = ""
    # How many replies in a row held a malformed call, or needed a reminder.
    malformed_replies: int = 0
    was_cut_off: bool = False
    # The ACP agent's stop reason, once it has answered the prompt.
    stop_reason: str = ""
    model_calls: int = 0
    tokens: int = 0
    cost: Decimal = Decimal()
    seconds: float = 0


def child_run_id(parent: Run, name: str) -> str:
    """Returns the id of a run's child. No other run's id has a dot, so a prefix finds a run's descendants."""
    return f"{parent.run_id}.{name}"


@dataclass(frozen=True, slots=True)
class TurnResult:
    termination: Termination.ValueType
    answer: str = ""
    error: ExecutionError | None = None
    exit_code: int | None = None

    def next_status(self, execution: Execution, *, more_turns: bool) -> ExecutionStatus.ValueType:
        """Returns the execution's status after this turn. A limit leaves it open, unless `end_when_idle` is set."""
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
    """An ACP agent's permission request that a person must answer."""

    execution_id: str
    permission_id: str
    run_id: str
    # Unspecified until the request is answered.
    answer: PermissionAnswer.ValueType = PERMISSION_ANSWER_UNSPECIFIED


@dataclass(frozen=True, slots=True)
class RequestSnapshot:
    """The data needed to rebuild a model request exactly, without a second copy of the conversation."""

    run_id: str
    call_id: str
    execution_id: str
    # The render request names a checkpoint, so a later rewind or summary does not change its result.
    rendering: RenderContextRequest
    # Options rarely change between calls, so they are stored once under this digest.
    options_digest: bytes
    body_digest: bytes
