"""The exceptions that the client raises."""

import copyreg
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import grpc


class WakelineError(Exception):
    """The base class of a failed call's errors. Branch on the class or `reason`, which are stable, not `message`."""

    execution_id: str = ""
    """On an error from `run`, the id with which repeating the call waits for the same turn."""

    def __init__(
        self,
        message: str,
        *,
        code: "grpc.StatusCode",
        reason: str = "",
        fields: Mapping[str, str] | None = None,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.code = code
        self.reason = reason or code.name
        self.fields = dict(fields or {})
        self.retry_after = retry_after

    def __reduce__(self) -> tuple[Any, ...]:
        # Process pools and task queues pickle errors. The default would call the constructor with only the message.
        return copyreg.__newobj__, (type(self), *self.args), vars(self)  # type: ignore[attr-defined]


class ConfigurationError(WakelineError):
    """The client cannot tell where the platform is, or has no token for it. Nothing was sent."""

    def __init__(self, message: str) -> None:
        # Imported here, so that importing this package does not import gRPC.
        import grpc

        super().__init__(message, code=grpc.StatusCode.FAILED_PRECONDITION, reason="NOT_CONFIGURED")


class InvalidArgument(WakelineError):
    """The request is invalid. `fields` maps each invalid field to what is wrong with it."""


class NotFound(WakelineError):
    """The resource does not exist, or the caller may not see it."""


class AlreadyExists(WakelineError):
    """The id is already in use for different content."""


class Aborted(WakelineError):
    """Another writer changed the resource first. Read it again before retrying."""


class FailedPrecondition(WakelineError):
    """The resource's current state does not allow the call."""


class PermissionDenied(WakelineError):
    """The caller's role may not call this method."""


class Unauthenticated(WakelineError):
    """The token is missing, expired or not trusted."""


class ResourceExhausted(WakelineError):
    """A limit was reached. If waiting will help, `retry_after` is the number of seconds to wait."""


class Unavailable(WakelineError):
    """The service or one of its dependencies is down. The call is safe to retry."""


class DeadlineExceeded(WakelineError):
    """No response arrived before the deadline. The call may have taken effect, and is safe to retry."""
