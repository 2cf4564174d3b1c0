"""An execution and its turns, as they are stored."""

from dataclasses import dataclass
from datetime import datetime

from wakeline.runtime.v1 import execution_pb2
from wakeline.type.v1 import termination_pb2
from wakeline.type.v1.termination_pb2 import Termination

# The kind of background work that drives an execution.
WORK = "execution"


@dataclass(frozen=True, slots=True)
class Execution:
    execution_id: str
    owner: str
    session_id: str
    task_id: str
    pull_request: str
    profile: str
    create_time: datetime
    status: execution_pb2.ExecutionStatus.ValueType = execution_pb2.EXECUTION_STATUS_PENDING
    start_time: datetime | None = None
    end_time: datetime | None = None
    error_reason: str = ""
    error_message: str = ""
    last_answer: str = ""


@dataclass(frozen=True, slots=True)
class Run:
    run_id: str
    execution_id: str
    # Counts the execution's turns from 1.
    number: int
    input_id: str
    prompt: str
    # As the profile had them at the launch. A conversation begun with one provider must not go on to another
    # because the configuration changed in between.
    provider: str
    model: str
    start_time: datetime | None = None
    termination: Termination.ValueType = termination_pb2.TERMINATION_UNSPECIFIED
    # How many steps have gone into the outbox.
    step_total: int = 0


@dataclass(frozen=True, slots=True)
class Ending:
    termination: Termination.ValueType
    answer: str = ""
    reason: str = ""
    message: str = ""

    @property
    def status(self) -> execution_pb2.ExecutionStatus.ValueType:
        match self.termination:
            case termination_pb2.TERMINATION_COMPLETED:
                return execution_pb2.EXECUTION_STATUS_COMPLETED
            case termination_pb2.TERMINATION_STOPPED:
                return execution_pb2.EXECUTION_STATUS_STOPPED
        return execution_pb2.EXECUTION_STATUS_FAILED


def failure(reason: str, message: str) -> Ending:
    return Ending(termination_pb2.TERMINATION_FAILED, reason=reason, message=message)


SESSION_DELETED = Ending(
    termination_pb2.TERMINATION_STOPPED, reason="SESSION_DELETED", message="The execution's session was deleted."
)
