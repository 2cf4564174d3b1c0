"""What a client raises."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import grpc


class WakelineError(Exception):
    """A call failed. Branch on the class or on `reason`, which are stable. `message` is for people."""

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


class ConfigurationError(WakelineError):
    """The client cannot tell where the platform is, or has no token for it. Nothing was sent."""

    def __init__(self, message: str) -> None:
        # Not at the top: importing this package must not bring gRPC with it.
        import grpc

        super().__init__(message, code=grpc.StatusCode.FAILED_PRECONDITION, reason="NOT_CONFIGURED")


class InvalidArgument(WakelineError):
    """`fields` says what is wrong with each field at fault."""


class NotFound(WakelineError):
    """It does not exist, or the caller may not see it."""


class AlreadyExists(WakelineError):
    """The id was used for other content."""


class Aborted(WakelineError):
    """Another writer came first. Read again before retrying."""


class FailedPrecondition(WakelineError):
    """The state of things does not allow it."""


class PermissionDenied(WakelineError):
    """The caller's role may not call this method."""


class Unauthenticated(WakelineError):
    """The token is missing, expired or not trusted."""


class ResourceExhausted(WakelineError):
    """A limit was reached. If waiting helps, `retry_after` says for how many seconds."""


class Unavailable(WakelineError):
    """The service or something it needs is down. The call is safe to repeat."""


class DeadlineExceeded(WakelineError):
    """No answer came in time. The call may have taken effect, and is safe to repeat."""
