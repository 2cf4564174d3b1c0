"""Base classes for errors that reach a caller, one per gRPC status. Services subclass them with a stable reason."""

from collections.abc import Mapping
from typing import ClassVar


class StartupError(Exception):
    """The process cannot start, for a cause that its operator can fix. The message is one line."""


class DomainError(Exception):
    """An error whose message is sent to the caller. Only its reason is logged: the message may quote users' text."""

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
    """The row is missing, or the caller may not see it. A caller must not be able to tell the two apart."""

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
    """A dependency of the service is down, and the caller should retry."""

    status = "UNAVAILABLE"


class Internal(DomainError):
    """A bug in the service. The caller gets an error id to look up in the logs, but no detail of the exception."""

    status = "INTERNAL"
    reason = "INTERNAL"

    def __init__(self, error_id: str) -> None:
        super().__init__(f"Internal error {error_id}.")
        self.error_id = error_id
