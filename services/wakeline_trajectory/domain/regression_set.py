"""A stored regression set, with its limits and its errors."""

from dataclasses import dataclass
from datetime import datetime

from wakeline_chassis.errors import AlreadyExists, FailedPrecondition, NotFound

MAX_SETS_PER_USER = 100
MAX_RUNS_PER_SET = 1000
# A trace may name any number of sessions. The event that holds them must fit in a message.
MAX_HELD_SESSIONS = 2000


@dataclass(frozen=True, slots=True)
class RegressionSet:
    owner: str
    name: str
    description: str
    exempt_from_retention: bool
    create_time: datetime


class RegressionSetNotFound(NotFound):
    reason = "REGRESSION_SET_NOT_FOUND"
    message = "No such regression set."


class RegressionSetExists(AlreadyExists):
    reason = "REGRESSION_SET_EXISTS"
    message = "The owner has a regression set of this name, with another description."


class TooManyRegressionSets(FailedPrecondition):
    reason = "TOO_MANY_REGRESSION_SETS"
    message = f"A user may have {MAX_SETS_PER_USER} regression sets."


class RegressionSetFull(FailedPrecondition):
    reason = "REGRESSION_SET_FULL"
    message = f"A regression set may have {MAX_RUNS_PER_SET:,} runs. None was added."


class RegressionSetIncomplete(FailedPrecondition):
    reason = "REGRESSION_SET_INCOMPLETE"

    def __init__(self, lost: int, total: int) -> None:
        super().__init__(f"The set has lost {lost:,} of its {total:,} runs to retention, deletion or erasure.")


class RunOfReplay(FailedPrecondition):
    reason = "RUN_OF_REPLAY"

    def __init__(self, run_id: str, source_run_id: str) -> None:
        super().__init__(f"A replay made the run {run_id}. Add its source instead: {source_run_id}.")
