"""A run, as it is stored."""

from dataclasses import dataclass, fields, replace
from datetime import UTC, datetime
from typing import Any, Self

from wakeline.trajectory.v1.run_pb2 import RunRecord
from wakeline.type.v1.termination_pb2 import TERMINATION_UNSPECIFIED, Termination
from wakeline_trajectory.domain.errors import RunConflict
from wakeline_trajectory.domain.tally import Tally


@dataclass(frozen=True, slots=True)
class Header:
    """What a run says of itself. Each field is set once, so the order of the parts cannot matter."""

    owner: str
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

    def completed_by(self, record: RunRecord) -> Self:
        names = {field.name for field in fields(self)}
        given: dict[str, Any] = {
            field.name: value.ToDatetime(UTC) if field.message_type else value
            for field, value in record.ListFields()
            if field.name in names
        }
        for name, value in given.items():
            if getattr(self, name) and getattr(self, name) != value:
                raise RunConflict(f"The run's {name}")
        return replace(self, **given)


@dataclass(frozen=True, slots=True)
class Run:
    run_id: str
    header: Header
    tally: Tally
    step_count: int
    # Counts the RunCompleted events that were sent.
    revision: int

    @property
    def missing_steps(self) -> int:
        return max(0, self.header.step_total - self.step_count)

    @property
    def sums(self) -> Tally:
        return self.tally + Tally.gap() if self.missing_steps else self.tally
