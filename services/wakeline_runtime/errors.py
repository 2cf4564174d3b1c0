"""The errors that the runtime returns to callers, and the exception that fails a turn."""

from wakeline.type.v1.termination_pb2 import TERMINATION_FAILED, Termination
from wakeline_chassis.errors import AlreadyExists, FailedPrecondition, NotFound, Unavailable


class ExecutionNotFound(NotFound):
    reason = "EXECUTION_NOT_FOUND"
    message = "No such execution."


class ProfileNotFound(NotFound):
    reason = "PROFILE_NOT_FOUND"

    def __init__(self, name: str) -> None:
        super().__init__(f"The tenant has no agent profile named {name}.")


class SessionNotFound(NotFound):
    reason = "SESSION_NOT_FOUND"
    message = "No such session."


class TaskNotFound(NotFound):
    reason = "TASK_NOT_FOUND"
    message = "No such task."


class RunNotFound(NotFound):
    reason = "RUN_NOT_FOUND"
    message = "No such run."


class RepositoryNotFound(NotFound):
    reason = "REPOSITORY_NOT_FOUND"

    def __init__(self, name: str) -> None:
        super().__init__(f"The deployment lists no repository named {name} for the tenant.")


class ModelRequestNotFound(NotFound):
    reason = "MODEL_REQUEST_NOT_FOUND"
    message = "The built-in agent made no such call, or its session was deleted."


class PromptNotKept(NotFound):
    reason = "PROMPT_NOT_KEPT"
    message = "The turn ended before its prompt reached the session, and the prompt was not kept."


class PermissionNotFound(NotFound):
    reason = "PERMISSION_NOT_FOUND"
    message = "The execution has no such request for permission."


class ReplayNotFound(NotFound):
    reason = "REPLAY_NOT_FOUND"
    message = "No such replay."


class ReplayExists(AlreadyExists):
    reason = "REPLAY_EXISTS"
    message = "The replay id was used for another replay."


class ExecutionExists(AlreadyExists):
    reason = "EXECUTION_EXISTS"
    message = "The execution id was used for another launch."


class InputExists(AlreadyExists):
    reason = "INPUT_EXISTS"
    message = "The input id was used for another message."


class ExecutionEnded(FailedPrecondition):
    reason = "EXECUTION_ENDED"
    message = "The execution has ended, or is stopping. To continue, launch another on its session."


class TooManyTurns(FailedPrecondition):
    reason = "TOO_MANY_TURNS"


class LocalProcessesNotAllowed(FailedPrecondition):
    reason = "LOCAL_PROCESSES_NOT_ALLOWED"
    message = "The local executor isolates nothing, so it runs no process without WAKELINE_ALLOW_LOCAL_PROCESSES."


class ProfileNotReplayable(FailedPrecondition):
    reason = "PROFILE_NOT_REPLAYABLE"

    def __init__(self, name: str) -> None:
        super().__init__(
            f"The profile {name} is an outside agent, whose own tools could have side effects."
            " Replay on a profile of the built-in agent."
        )


class BelongsToReplay(FailedPrecondition):
    reason = "BELONGS_TO_REPLAY"
    message = "A replay's tool results were not real, so neither its execution nor its session can be continued."


class ModelUnpriced(FailedPrecondition):
    reason = "MODEL_UNPRICED"

    def __init__(self, model: object) -> None:
        super().__init__(
            f"No price is known for {model}, so a cost limit cannot be enforced. Give its provider a price."
        )


class PeerUnavailable(Unavailable):
    reason = "PEER_UNAVAILABLE"

    def __init__(self, service: str, *, retry_after: float = 0) -> None:
        super().__init__(f"The runtime cannot reach {service}.")
        self.retry_after = retry_after


class ValidatorUnavailable(Unavailable):
    reason = "VALIDATOR_UNAVAILABLE"
    message = "The replica could not run the process that checks a result schema."


class HandedOver(Unavailable):
    """Raised between two steps when the replica is shutting down, so that another replica resumes the turn."""

    reason = "HANDED_OVER"
    message = "The replica is stopping, and another will resume the turn."


class TurnFailed(Exception):
    """Ends the turn with this reason and message. The turn is not retried, on this replica or another."""

    def __init__(
        self,
        reason: str,
        message: str,
        *,
        termination: Termination.ValueType = TERMINATION_FAILED,
        exit_code: int | None = None,
        stderr_tail: str = "",
    ) -> None:
        super().__init__(message)
        self.reason = reason
        self.message = message
        self.termination = termination
        self.exit_code = exit_code
        self.stderr_tail = stderr_tail
