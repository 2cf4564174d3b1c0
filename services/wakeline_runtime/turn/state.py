"""The state machine of one turn. It does no I/O: `TurnStore` commits the changes that its transitions collect.

    OPENING --open_in_session--> WORKING --queue_append--> APPENDING
                                    ^------confirm_append------'

The phase is derived from the stored run, so a replica that takes over a turn starts in the right one.
"""

import enum
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import TypedDict, Unpack

from wakeline._ids_and_utf8 import encodable
from wakeline.history.v1.entry_pb2 import Entry
from wakeline.history.v1.service_pb2 import AppendEntriesRequest
from wakeline.runtime.v1.execution_pb2 import ExecutionEvent, StatusChanged, TextStreamed, TextWithdrawn
from wakeline.runtime.v1.service_pb2 import LaunchSettings
from wakeline.trajectory.v1.observation_pb2 import ModelCall
from wakeline.trajectory.v1.run_pb2 import RunRecord, Step
from wakeline_runtime.config.agents_schema import PinnedModel
from wakeline_runtime.store.records import RUNNING, Execution, Run

_EVENT_CHARS = 4096
# Relaying and storing a trajectory record costs more than a step does. So a record that follows another within this
# time waits in the run's row, where it is as durable as in the outbox, and is sent with later ones.
_RECORD_INTERVAL_SECONDS = 0.5
_MAX_UNSENT_BYTES = 16 * 2**10


class Phase(enum.Enum):
    # The turn has no position in its session yet.
    OPENING = enum.auto()
    # The session has every entry that the turn has produced.
    WORKING = enum.auto()
    # Some entries are queued in `Run.pending`, and session history has not confirmed them.
    APPENDING = enum.auto()


class InvalidTransition(Exception):
    """A transition was called in a phase that does not allow it, which is a bug in the caller."""


class RunColumns(PinnedModel, total=False):
    """The columns of a `Run` that a turn may change."""

    step_total: int
    unsent_record: RunRecord | None
    first_position: int
    head_position: int
    head_checkpoint_id: str
    pending: AppendEntriesRequest | None
    begun_call: str
    open_message: str
    settled_position: int
    settled_checkpoint_id: str
    malformed_replies: int
    was_cut_off: bool
    stop_reason: str
    model_calls: int
    tokens: int
    cost: Decimal
    seconds: float


class ExecutionColumns(TypedDict, total=False):
    """The columns of an `Execution` that a turn may change."""

    status: int
    settings: LaunchSettings
    has_workspace: bool
    acp_session_id: str


@dataclass(slots=True)
class Changes:
    """The changes that one transaction commits."""

    events: list[ExecutionEvent] = field(default_factory=list)
    trajectory: RunRecord = field(default_factory=RunRecord)
    run: RunColumns = field(default_factory=RunColumns)
    execution: ExecutionColumns = field(default_factory=ExecutionColumns)


class SharedUsage:
    """What a run and its child runs have used together, which is what the profile's limits apply to."""

    def __init__(self) -> None:
        self._runs: dict[str, Callable[[], Run]] = {}

    def follow(self, state: "TurnState") -> None:
        self._runs[state.run.run_id] = lambda: state.run

    def add_stored(self, run: Run) -> None:
        self._runs[run.run_id] = lambda: run

    @property
    def model_calls(self) -> int:
        return sum(run().model_calls for run in self._runs.values())

    @property
    def tokens(self) -> int:
        return sum(run().tokens for run in self._runs.values())

    @property
    def cost(self) -> Decimal:
        return sum((run().cost for run in self._runs.values()), Decimal())


class TurnState:
    """A turn's run and execution. Each transition updates `run` at once, and adds to the uncommitted changes."""

    def __init__(self, execution: Execution, run: Run, on_event: Callable[[], None] = lambda: None) -> None:
        # As it is in the database, so without uncommitted changes. Every commit checks that, and reads it again if not.
        self.execution = execution
        self.run = run
        self._on_event = on_event
        self._changes = Changes()
        self._record_sent_at = -math.inf

    @property
    def phase(self) -> Phase:
        if not self.run.first_position:
            return Phase.OPENING
        return Phase.APPENDING if self.run.pending else Phase.WORKING

    @property
    def has_task(self) -> bool:
        """Whether this turn works on a publisher task, or repeats one's review. Only a first turn does."""
        return bool(self.execution.task_id or self.execution.replays_review) and self.run.number == 1

    @property
    def is_for_task(self) -> bool:
        """Whether this turn's result reaches a task, so that nobody else may write to its session meanwhile."""
        return self.has_task or self.execution.is_child

    def pin_model(self, model: PinnedModel) -> None:
        self._require(Phase.OPENING)
        self._update(**model)

    def open_in_session(self, head_position: int, checkpoint_id: str, *, model: str | None) -> None:
        """Places the turn after the session's head, and names its model in the trajectory."""
        self._require(Phase.OPENING)
        self._changes.trajectory.MergeFrom(RunRecord(model=model or ""))
        self._update(first_position=head_position + 1, head_position=head_position, head_checkpoint_id=checkpoint_id)
        self._update(settled_position=head_position, settled_checkpoint_id=checkpoint_id)

    def queue_append(self, entries: Sequence[Entry]) -> None:
        """Makes `entries` the pending append, in place of any earlier one. They include the text streamed so far."""
        self._require(Phase.WORKING, Phase.APPENDING)
        self._update(pending=self._append_request(entries), open_message="")

    def rebase_append(self, head_position: int, checkpoint_id: str) -> None:
        """Moves the pending append to the session's new head, after the session's owner has added entries."""
        self._require(Phase.APPENDING)
        self._update(head_position=head_position, head_checkpoint_id=checkpoint_id)
        self._update(pending=self._append_request(self.run.pending.entries if self.run.pending else ()))

    def confirm_append(self, head_position: int, checkpoint_id: str) -> None:
        self._require(Phase.APPENDING)
        self._update(pending=None, head_position=head_position, head_checkpoint_id=checkpoint_id)

    def begin_non_idempotent_call(self, entry_id: str) -> None:
        """Marks a tool call as begun, so that it is not run again after failover. The session must have the call."""
        self._require(Phase.WORKING)
        self._update(begun_call=entry_id)

    def begin_model_call(self) -> int:
        """Counts a model call, and returns its number in the turn."""
        self._require(Phase.WORKING, Phase.APPENDING)
        self._update(model_calls=self.run.model_calls + 1)
        return self.run.model_calls

    def add_tokens(self, tokens: int) -> None:
        self._update(tokens=self.run.tokens + tokens)

    def add_cost(self, cost: Decimal) -> None:
        self._update(cost=self.run.cost + cost)

    def accept_reply(self, *, needs_repair: bool, was_cut_off: bool) -> None:
        """Notes the model's reply to the session up to its head. From now on a summary may replace those entries."""
        run = self.run
        self._update(malformed_replies=run.malformed_replies + 1 if needs_repair else 0, was_cut_off=was_cut_off)
        self._update(settled_position=run.head_position, settled_checkpoint_id=run.head_checkpoint_id)

    def settle_up_to(self, position: int, checkpoint_id: str) -> None:
        """Lets a summary replace the session up to an entry that needs no reply."""
        self._update(settled_position=position, settled_checkpoint_id=checkpoint_id)

    def finish_summarizing(self) -> None:
        """Prevents another summary until the model has replied again."""
        self._update(settled_position=0, settled_checkpoint_id="")

    def finish_acp_prompt(self, stop_reason: str) -> None:
        """Stores the ACP agent's stop reason, so that the prompt is not sent again after failover."""
        self._update(stop_reason=stop_reason)

    def reopen_acp_prompt(self) -> None:
        """Notes that the ACP agent must be prompted again in this turn."""
        self._update(stop_reason="")

    def mark_running(self) -> None:
        if self.execution.status != RUNNING:
            self._changes.execution["status"] = RUNNING
            self.add_event(ExecutionEvent(status_changed=StatusChanged(status=RUNNING)))

    def switch_workspace(self, settings: LaunchSettings) -> None:
        self._changes.execution.update({"settings": settings, "has_workspace": False})

    def mark_workspace_created(self) -> None:
        self._changes.execution["has_workspace"] = True

    def set_acp_session(self, acp_session_id: str) -> None:
        self._changes.execution["acp_session_id"] = acp_session_id

    def refresh_execution(self, execution: Execution) -> None:
        """Adopts a newly read execution, unless it is stale: that could bring back an MCP mode that was left."""
        if execution.commands >= self.execution.commands:
            self.execution = execution

    def record_steps(self, *steps: Step) -> None:
        self._changes.trajectory.steps.extend(steps)
        self._update(step_total=self.run.step_total + len(steps))

    def record_model_call(self, call: ModelCall) -> None:
        self._changes.trajectory.calls.append(call)

    def add_event(self, event: ExecutionEvent) -> None:
        if not event.HasField("status_changed"):
            event.run_id = self.run.run_id
        event.time.GetCurrentTime()
        self._changes.events.append(event)
        self._on_event()

    def open_stream(self, message_id: str) -> None:
        """Marks a message as partly streamed, so that it is withdrawn if it never reaches the session."""
        self._update(open_message=message_id)

    def stream_text(self, message_id: str, text: str, thinking: bool = False) -> None:
        """Adds streamed text to the last uncommitted event if it fits there, and otherwise as new events."""
        if self.run.open_message != message_id:
            self.open_stream(message_id)
        last = self._changes.events[-1].text_streamed if self._changes.events else TextStreamed()
        if (last.message_id, last.thinking) == (message_id, thinking) and len(last.text) + len(text) <= _EVENT_CHARS:
            last.text += encodable(text)
            return
        for start in range(0, len(text), _EVENT_CHARS):
            piece = TextStreamed(
                message_id=message_id, text=encodable(text[start : start + _EVENT_CHARS]), thinking=thinking
            )
            self.add_event(ExecutionEvent(text_streamed=piece))

    def withdraw_stream(self) -> None:
        """Tells subscribers to discard the partly streamed message, if there is one."""
        if self.run.open_message:
            self.add_event(ExecutionEvent(text_withdrawn=TextWithdrawn(message_id=self.run.open_message)))
            self._update(open_message="")

    def take_changes(self, *, now: float, elapsed_seconds: float, even_if_empty: bool = False) -> Changes | None:
        """Removes and returns the uncommitted changes, or None if there are none. `now` is a monotonic time."""
        self._send_or_hold_record(now)
        if self._changes == Changes() and not even_if_empty:
            return None
        self._update(seconds=elapsed_seconds)
        changes, self._changes = self._changes, Changes()
        return changes

    def _send_or_hold_record(self, now: float) -> None:
        changes, unsent = self._changes, self.run.unsent_record
        is_due = now - self._record_sent_at >= _RECORD_INTERVAL_SECONDS
        if not (changes.trajectory.ListFields() or (unsent and is_due)):
            return
        record = RunRecord()
        record.MergeFrom(unsent or RunRecord())
        record.MergeFrom(changes.trajectory)
        if is_due or record.ByteSize() > _MAX_UNSENT_BYTES:
            changes.trajectory, self._record_sent_at = record, now
            self._update(unsent_record=None)
        else:
            changes.trajectory = RunRecord()
            self._update(unsent_record=record)

    def _append_request(self, entries: Sequence[Entry]) -> AppendEntriesRequest:
        return AppendEntriesRequest(
            session_id=self.execution.session_id,
            entries=entries,
            expected_head_position=self.run.head_position,
            expected_checkpoint_id=self.run.head_checkpoint_id,
        )

    def _require(self, *phases: Phase) -> None:
        if self.phase not in phases:
            raise InvalidTransition(f"The turn is {self.phase.name}, not {' or '.join(each.name for each in phases)}.")

    def _update(self, **columns: Unpack[RunColumns]) -> None:
        self.run = replace(self.run, **columns)
        self._changes.run.update(columns)
