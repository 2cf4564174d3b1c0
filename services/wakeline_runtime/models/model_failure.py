"""What a call to a model may report, and how it fails, whatever its wire format."""

import enum

from wakeline._call_usage import MAX_TOKENS
from wakeline.trajectory.v1 import observation_pb2
from wakeline.trajectory.v1.observation_pb2 import FailureKind

# Of one count. Three are added up, and the sum must fit in a record.
MAX_REPORTED_TOKENS = MAX_TOKENS // 10

_TRANSIENT = {
    observation_pb2.FAILURE_KIND_UNREACHABLE,
    observation_pb2.FAILURE_KIND_TIMEOUT,
    observation_pb2.FAILURE_KIND_RATE_LIMITED,
    observation_pb2.FAILURE_KIND_PROVIDER_ERROR,
    observation_pb2.FAILURE_KIND_BROKEN_RESPONSE,
}


class Cause(enum.Enum):
    """A cause of failure that the runtime can do something about."""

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


class ModelFailure(Exception):
    """One attempt failed. Its `repr` holds no text of the provider's, so it is safe to log."""

    def __init__(
        self,
        kind: FailureKind.ValueType,
        *,
        cause: Cause | None = None,
        detail: str = "",
        hint: str = "",
        provider_message: str = "",
    ) -> None:
        self.kind = kind
        self.cause = cause
        # What the cause is about, if the provider said: a tool's name or index, or a limit.
        self.detail = detail
        # The remedy, in our own words.
        self.hint = hint
        # It can echo a prompt or a key. Only the execution's error may quote it, and only once it is redacted.
        self.provider_message = provider_message
        # The HTTP status of an error response. 0 if the failure came before any response, or within a 200.
        self.status_code = 0
        self.retry_after = 0.0
        # The provider sent an error, with a status or inside a 200, before it had generated anything.
        self.is_before_output = False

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
        """A provider does not bill what it answers with an error. It may bill an answer that never arrived."""
        return self.was_dispatched and not self.is_before_output
