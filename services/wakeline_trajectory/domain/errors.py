from wakeline_chassis.errors import AlreadyExists, FailedPrecondition, NotFound


class RunNotFound(NotFound):
    reason = "RUN_NOT_FOUND"
    message = "No such run."


class RunDeleted(RunNotFound):
    """The run was deleted. Callers see a plain `RunNotFound`, and the event handler catches this to drop the event."""


class StepNotFound(NotFound):
    reason = "STEP_NOT_FOUND"
    message = "The run has no such step."


class TextErased(FailedPrecondition):
    reason = "TEXT_ERASED"
    message = "The run's text has been erased."


class OwnerErased(FailedPrecondition):
    reason = "OWNER_ERASED"
    message = "The run began before its user or tenant was erased, so it is not stored."


class RunConflict(AlreadyExists):
    reason = "RUN_CONFLICT"

    def __init__(self, what: str) -> None:
        super().__init__(f"{what} was already recorded with another value.")


class RunTooLarge(FailedPrecondition):
    reason = "RUN_TOO_LARGE"

    def __init__(self, limit: int, things: str) -> None:
        super().__init__(f"A run may have {limit:,} {things}.")
