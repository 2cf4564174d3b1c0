"""A run, as it is stored."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from datetime import UTC, date, datetime
from typing import Any, NamedTuple, Self

from wakeline._usage_tally import Tally
from wakeline.trajectory.v1.run_pb2 import RunRecord
from wakeline.type.v1.termination_pb2 import TERMINATION_ABANDONED, TERMINATION_UNSPECIFIED, Termination
from wakeline_chassis.errors import InvalidArgument
from wakeline_trajectory.domain.errors import RunConflict
from wakeline_trajectory.domain.spans import Authority, Names

MAX_STEPS = 250_000
MAX_MODELS = 256
MAX_LABELS = 64
# The claim of a span that is no model call that Wakeline can read, but shows signs of one.
SUGGESTS_MODEL_CALL = "suggests_model_call"


@dataclass(frozen=True, slots=True)
class Header:
    """What a run says of itself."""

    owner: str = ""
    name: str = ""
    parent_run_id: str = ""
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

    def completed_by(self, record: RunRecord) -> Self:
        """Each field is set once, or only grows, so the order of the parts cannot matter."""
        if record.termination == TERMINATION_ABANDONED:
            raise InvalidArgument({"termination": "cannot be ABANDONED, which only silence makes a run"})
        if record.parent_run_id == record.run_id:
            raise InvalidArgument({"parent_run_id": "must be another run"})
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


class Cell(NamedTuple):
    """The finest part that usage is broken down into."""

    day: date
    owner: str
    agent_id: str
    model: str


@dataclass(frozen=True, slots=True)
class Run:
    run_id: str
    header: Header
    # When its first part arrived, and when the last one that was news.
    create_time: datetime
    update_time: datetime
    # For a trace, which span each field of the header comes from. None for a run that came through `RecordRuns`.
    claims: Mapping[str, list[Any]] | None = None
    by_model: Mapping[str, Tally] = field(default_factory=dict)
    step_count: int = 0
    dropped_attributes: int = 0
    # Counts the RunCompleted events that were sent.
    revision: int = 0
    erased: bool = False
    # How many spans are referred to and have not arrived: from within their process, and from another one.
    missing_spans: int = 0
    remote_parents: int = 0
    # Some of its calls could repeat others' usage, so while it has a gap it must be counted whole.
    may_repeat: bool = False
    # It names several users, so it has no owner and only operators see it.
    shared: bool = False
    # An operator recorded it without saying whose it is.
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
        """It belongs to its sender only because nothing says whose it is."""
        return self.unattributed or self.authority_on("owner") == Authority.SENDER

    @property
    def names(self) -> Names:
        """Those that its own row holds."""
        users = [self.claims["owner"][-1]] if self.claims and not self.names_no_user else []
        return Names(frozenset(users), frozenset([self.header.session_id]) - {""})

    def authority_on(self, name: str) -> int | None:
        """For a field of a trace's header, the `Authority` that it comes from."""
        return self.claims[name][0] if self.claims and name in self.claims else None

    @property
    def sums(self) -> Tally:
        return Tally.total(self.cells().values())

    def reported_cells(self, silent_since: datetime) -> dict[Cell, Tally]:
        """Nothing is written when a run is abandoned, so only a reader can note that its last calls may be lost."""
        gap = Tally.gap() if self.termination(silent_since) == TERMINATION_ABANDONED else Tally()
        return {cell: tally + gap for cell, tally in self.cells().items()}

    def cells(self) -> dict[Cell, Tally]:
        header = self.header
        day = self.sort_time.astimezone(UTC).date()
        cells = {Cell(day, header.owner, header.agent_id, header.model): Tally(runs=1)}
        for model, tally in self.by_model.items():
            cell = Cell(day, header.owner, header.agent_id, model or header.model)
            cells[cell] = cells[cell] + tally if cell in cells else tally
        # An embedding or a rerank call does not give a run its model, and does not explain signs of a chat.
        is_calls_model = self.authority_on("model") == Authority.INNER_SPAN
        has_chat = is_calls_model or not self.by_model.keys().isdisjoint({header.model, ""})
        has_unread_calls = not has_chat and SUGGESTS_MODEL_CALL in (self.claims or ())
        if self.missing_steps or header.dropped_records or has_unread_calls:
            # What was lost may have been a call to any of the models.
            return {cell: tally + Tally.gap() for cell, tally in cells.items()}
        return cells

    def termination(self, silent_since: datetime) -> Termination.ValueType:
        abandoned = not self.header.termination and self.update_time < silent_since
        return TERMINATION_ABANDONED if abandoned else self.header.termination
