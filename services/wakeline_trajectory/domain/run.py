"""A stored run: its header, its usage sums, and the rules for its receipts and for deleting its session."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields, replace
from datetime import UTC, datetime
from typing import Any, NamedTuple, Self

from wakeline._usage_tally import Tally
from wakeline.trajectory.v1.run_pb2 import RunRecord
from wakeline.type.v1.receipt_pb2 import PUBLICATION_STATUS_FAILED, Receipt
from wakeline.type.v1.termination_pb2 import TERMINATION_ABANDONED, TERMINATION_UNSPECIFIED, Termination
from wakeline_chassis.errors import InvalidArgument
from wakeline_trajectory.domain.errors import RunConflict
from wakeline_trajectory.domain.spans import Authority, Identities
from wakeline_trajectory.domain.tool_usage import ToolUsage

MAX_STEPS = 250_000
MAX_MODELS = 256
MAX_LABELS = 64
# A run with more subruns than this has incomplete sums.
MAX_SUBRUNS = 10_000
# The name of the claim made by a span that looks like a model call, but that no convention recognizes as one.
SUGGESTS_MODEL_CALL = "suggests_model_call"


@dataclass(frozen=True, slots=True)
class Header:
    """The descriptive fields of a run, such as its owner, agent, times and labels."""

    owner: str = ""
    name: str = ""
    parent_run_id: str = ""
    # For a subrun, the run at the top of its tree.
    root_run_id: str = ""
    replay_id: str = ""
    source_run_id: str = ""
    session_id: str = ""
    execution_id: str = ""
    task_id: str = ""
    pull_request: str = ""
    agent_id: str = ""
    agent_version: str = ""
    tier: str = ""
    model: str = ""
    start_time: datetime | None = None
    end_time: datetime | None = None
    termination: Termination.ValueType = TERMINATION_UNSPECIFIED
    step_total: int = 0
    dropped_records: int = 0
    labels: Mapping[str, str] = field(default_factory=dict)

    def merged_with(self, record: RunRecord) -> Self:
        """Merges a recorded part into the header. A field is set once or only grows, so order does not matter."""
        if record.termination == TERMINATION_ABANDONED:
            raise InvalidArgument({"termination": "cannot be ABANDONED, which the service sets on inactive runs"})
        if record.parent_run_id == record.run_id:
            raise InvalidArgument({"parent_run_id": "must be another run"})
        if record.root_run_id and not record.run_id.startswith(f"{record.root_run_id}."):
            raise InvalidArgument({"run_id": "must begin with `root_run_id` and a dot"})
        given: dict[str, Any] = {
            field.name: value.ToDatetime(UTC) if field.message_type else value
            for field, value in record.ListFields()
            if field.name in _SET_ONCE
        }
        for name, value in given.items():
            if getattr(self, name) and getattr(self, name) != value:
                raise RunConflict(f"The run's {name}")
        for key, value in record.labels.items():
            if self.labels.get(key, value) != value:
                raise RunConflict(f"The run's label {key}")
        dropped = max(self.dropped_records, record.dropped_records)
        return replace(self, **given, labels={**self.labels, **record.labels}, dropped_records=dropped)


_SET_ONCE = {each.name for each in fields(Header)} - {"labels", "dropped_records"}


@dataclass(frozen=True, slots=True)
class Run:
    run_id: str
    header: Header
    # When the run's first part arrived, and when a part last changed the run.
    create_time: datetime
    update_time: datetime
    # For a trace, the span that each header field comes from. A run that came through `RecordRuns` has None.
    claims: Mapping[str, list[Any]] | None = None
    by_model: Mapping[str, Tally] = field(default_factory=dict)
    # None means that the tool calls must be counted from the steps, as for a run that release 0.1.0 stored.
    by_tool: ToolUsage | None = field(default_factory=dict)
    step_count: int = 0
    dropped_attributes: int = 0
    # The number of `RunCompleted` events that were emitted for the run.
    revision: int = 0
    erased: bool = False
    # How many referenced spans have not arrived: those in the same process, and parents in another process.
    missing_spans: int = 0
    remote_parents: int = 0
    # Some calls could duplicate others' usage, so while the trace has a gap, all its spans must be counted together.
    may_repeat: bool = False
    # The trace names several users, so it has no owner and only operators see it.
    shared: bool = False
    # An operator recorded the run without naming an owner.
    unattributed: bool = False

    @property
    def sort_time(self) -> datetime:
        return self.header.start_time or self.create_time

    @property
    def missing_steps(self) -> int:
        # A trace without a root began in another process, so one remote parent is its beginning and no gap.
        remote = max(0, self.remote_parents - (self.authority_on("name") != Authority.ROOT_SPAN))
        return max(0, self.header.step_total - self.step_count) + self.missing_spans + remote

    @property
    def names_no_user(self) -> bool:
        """Whether the run belongs to its sender only because none of its parts names a user."""
        return self.unattributed or self.authority_on("owner") == Authority.SENDER

    @property
    def identities(self) -> Identities:
        """The user and the session that are stored in the run's own row."""
        users = [self.claims["owner"][-1]] if self.claims and not self.names_no_user else []
        return Identities(frozenset(users), frozenset([self.header.session_id]) - {""})

    def authority_on(self, name: str) -> int | None:
        """Returns the `Authority` of the claim that set a field of a trace's header, or None if no claim set it."""
        return self.claims[name][0] if self.claims and name in self.claims else None

    @property
    def sums(self) -> Tally:
        """The run's own usage, without that of its subruns."""
        return Tally.total(self.usage_by_model().values())

    @property
    def root_id(self) -> str:
        return self.header.root_run_id or self.run_id

    def includes(self, other: "Run") -> bool:
        """Returns whether another run is one of this run's subruns, at any depth."""
        is_below = other.header.root_run_id == self.root_id and other.run_id.startswith(f"{self.run_id}.")
        # A member must not be able to change the cost of another's run, or of one that the runtime recorded.
        is_alike = bool(other.header.execution_id) == bool(self.header.execution_id)
        return is_below and is_alike and other.header.owner == self.header.owner

    def sums_of_subruns(self, subruns: Collection["Run"]) -> Tally:
        gap = Tally.gap() if self._awaits(subruns) else Tally()
        return Tally.total([gap, *(each.sums for each in subruns)])

    def reported_sums(self, idle_cutoff: datetime) -> Tally:
        """Returns the run's own usage, marked incomplete if it is abandoned, which is derived and never stored."""
        return self.sums + Tally.gap() if self.termination(idle_cutoff) == TERMINATION_ABANDONED else self.sums

    def usage_by_model(self, subruns: Collection["Run"] = ()) -> dict[str, Tally]:
        """Returns what the run and these subruns used, by model. They count as one run, under this run's model."""
        by_model = {self.header.model: Tally(runs=1)}
        for run in (self, *subruns):
            for called, tally in run.by_model.items():
                model = called or run.header.model
                by_model[model] = by_model[model] + tally if model in by_model else tally
        if self._has_lost_records or any(each._has_lost_records for each in subruns) or self._awaits(subruns):
            # What is missing may include a call to any of the models, so every sum is incomplete.
            return {model: tally + Tally.gap() for model, tally in by_model.items()}
        return by_model

    def _awaits(self, subruns: Collection["Run"]) -> bool:
        is_waiting = bool(self.header.termination) and not all(each.header.termination for each in subruns)
        return is_waiting or len(subruns) > MAX_SUBRUNS

    @property
    def _has_lost_records(self) -> bool:
        header = self.header
        # An embedding or a rerank call does not give a run its model, and does not explain signs of a chat.
        is_calls_model = self.authority_on("model") == Authority.INNER_SPAN
        has_chat = is_calls_model or not self.by_model.keys().isdisjoint({header.model, ""})
        has_unread_calls = not has_chat and SUGGESTS_MODEL_CALL in (self.claims or ())
        return bool(self.missing_steps or header.dropped_records or has_unread_calls)

    def termination(self, idle_cutoff: datetime) -> Termination.ValueType:
        abandoned = not self.header.termination and self.update_time < idle_cutoff
        return TERMINATION_ABANDONED if abandoned else self.header.termination


class DeletedSession(NamedTuple):
    session_id: str
    owner: str
    # When the session was created. It is set only if a member deleted the session.
    since: datetime | None = None
    # When the session was deleted. It is set only if a later conversation can have the same id.
    until: datetime | None = None

    def erases(self, run: Run, *, shares_run: bool) -> bool:
        """Returns whether deleting this session erases the text of a run that names it.

        `shares_run` means that the session's owner is one of the run's users. Anyone can create a session with an id
        that a run names. So a member's deletion never erases another user's run, and erases a run that names no user
        only if the session already existed when the run last changed.
        """
        began = min(run.create_time, run.header.start_time or run.create_time)
        # An execution names a session by its own id, which is never used again.
        if self.until and began > self.until and not run.header.execution_id:
            return False
        if run.header.owner == self.owner or shares_run:
            return True
        return run.names_no_user and (self.since is None or self.since <= run.update_time)


def supersedes(receipt: Receipt, kept: Receipt) -> bool:
    """Returns whether a receipt replaces the stored one. A retried publication sends several, in any order."""
    return _progress(receipt) > _progress(kept)


def _progress(receipt: Receipt) -> tuple[int, bool, bytes]:
    # A retry may be cancelled before its first attempt. The bytes only break ties, so arrival order never decides.
    return receipt.attempts, receipt.status != PUBLICATION_STATUS_FAILED, receipt.SerializeToString(deterministic=True)
