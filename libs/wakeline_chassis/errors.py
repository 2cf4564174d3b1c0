"""The kinds of failure that a caller can act on. A service subclasses one and gives it a stable reason."""

from collections.abc import Mapping
from typing import ClassVar


class StartupError(Exception):
    """The process cannot start, for a cause that its operator can mend. The message is one line."""


class DomainError(Exception):
    """Its message reaches the caller. Logs get only the reason, because a message may quote users' text."""

    status: ClassVar[str]
    reason: ClassVar[str]
    message: str = ""

    def __init__(self, message: str = "") -> None:
        self.message = message or self.message
        super().__init__(self.message)


class InvalidArgument(DomainError):
    status = "INVALID_ARGUMENT"
    reason = "INVALID_ARGUMENT"

    def __init__(self, fields: Mapping[str, str]) -> None:
        self.fields = dict(fields)
        super().__init__(" ".join(f"{field} {fault}." for field, fault in fields.items()))


class NotFound(DomainError):
    """Also for a row out of the caller's scope, which must look exactly like a missing one."""

    status = "NOT_FOUND"


class AlreadyExists(DomainError):
    status = "ALREADY_EXISTS"


class Aborted(DomainError):
    status = "ABORTED"


class FailedPrecondition(DomainError):
    status = "FAILED_PRECONDITION"


class PermissionDenied(DomainError):
    status = "PERMISSION_DENIED"
    reason = "ROLE_NOT_ALLOWED"


class Unauthenticated(DomainError):
    status = "UNAUTHENTICATED"
    reason = "TOKEN_INVALID"


class Overloaded(DomainError):
    status = "RESOURCE_EXHAUSTED"
    reason = "OVERLOADED"

    def __init__(self, message: str, *, retry_after: float) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Unavailable(DomainError):
    """Something that the service needs is down. The caller retries."""

    status = "UNAVAILABLE"


class Internal(DomainError):
    """A fault of ours. The caller gets an id to quote, and nothing of the exception."""

    status = "INTERNAL"
    reason = "INTERNAL"

    def __init__(self, error_id: str) -> None:
        super().__init__(f"Internal error {error_id}.")
        self.error_id = error_id
