"""The exception for a failed model call and its recoverable causes, independent of the provider's API."""

import enum
from dataclasses import KW_ONLY, dataclass

from wakeline._call_usage import MAX_TOKENS
from wakeline.trajectory.v1 import observation_pb2
from wakeline.trajectory.v1.observation_pb2 import FailureKind

# The upper bound of one reported token count. Three counts are added, and the sum must fit in a record.
MAX_REPORTED_TOKENS = MAX_TOKENS // 10

_TRANSIENT = {
    observation_pb2.FAILURE_KIND_UNREACHABLE,
    observation_pb2.FAILURE_KIND_TIMEOUT,
    observation_pb2.FAILURE_KIND_RATE_LIMITED,
    observation_pb2.FAILURE_KIND_PROVIDER_ERROR,
    observation_pb2.FAILURE_KIND_BROKEN_RESPONSE,
}


class Cause(enum.Enum):
    """A cause of model call failure that the runtime can recover from, by retrying or by changing the request."""

    OVERLOADED = enum.auto()
    # A shorter request may pass.
    REQUEST_TOO_LARGE = enum.auto()
    # Earlier reasoning is bound to other tools or to another account. The request may pass without it.
    REASONING_REFUSED = enum.auto()
    # The request may pass without the tool that the provider names.
    TOOL_REFUSED = enum.auto()
    OUTPUT_LIMIT_TOO_HIGH = enum.auto()
    NEEDS_RESPONSES_API = enum.auto()
    NO_SUCH_ENDPOINT = enum.auto()
    ENCRYPTED_REASONING_REFUSED = enum.auto()
    REASONING_SUMMARY_REFUSED = enum.auto()
    STREAM_OPTIONS_REFUSED = enum.auto()
    MAX_TOKENS_REFUSED = enum.auto()
    USER_AFTER_TOOL_REFUSED = enum.auto()
    THOUGHT_SIGNATURE_MISSING = enum.auto()
    REASONING_CONTENT_MISSING = enum.auto()


@dataclass(eq=False, repr=False)
class ModelFailure(Exception):
    """One attempt to call a model failed. The `repr` contains no text from the provider, so it is safe to log."""

    kind: FailureKind.ValueType
    _: KW_ONLY
    cause: Cause | None = None
    # A tool's name or index, or a limit, if the provider's error named one.
    detail: str = ""
    # Wakeline's advice on how to fix the failure.
    hint: str = ""
    # May contain prompt text or a key. Quote it only in the execution's error, and only after redaction.
    provider_message: str = ""
    # The HTTP status of an error response. 0 if the failure came before any response, or within a 200.
    status_code: int = 0
    retry_after: float = 0.0
    # The provider sent an error, with a status or inside a 200, before it had generated anything.
    is_before_output: bool = False

    def __repr__(self) -> str:
        return f"ModelFailure({FailureKind.Name(self.kind)}, cause={self.cause}, status_code={self.status_code})"

    @property
    def is_transient(self) -> bool:
        return self.kind in _TRANSIENT

    @property
    def was_dispatched(self) -> bool:
        return self.kind != observation_pb2.FAILURE_KIND_UNREACHABLE

    @property
    def may_be_billed(self) -> bool:
        """Whether the failed call may be billed. Error responses are not billed, but a lost response may be."""
        return self.was_dispatched and not self.is_before_output
