from wakeline_chassis.errors import AlreadyExists, NotFound


class RunNotFound(NotFound):
    reason = "RUN_NOT_FOUND"
    message = "No such run."


class RunConflict(AlreadyExists):
    reason = "RUN_CONFLICT"

    def __init__(self, what: str) -> None:
        super().__init__(f"{what} was already recorded with another value.")
