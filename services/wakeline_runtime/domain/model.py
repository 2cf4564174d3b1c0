"""A model, whatever its wire format."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from wakeline.history.v1.entry_pb2 import Entry
from wakeline.trajectory.v1 import observation_pb2
from wakeline.trajectory.v1.observation_pb2 import FailureKind
from wakeline.type.v1.usage_pb2 import Usage

_TRANSIENT = {
    observation_pb2.FAILURE_KIND_UNREACHABLE,
    observation_pb2.FAILURE_KIND_TIMEOUT,
    observation_pb2.FAILURE_KIND_RATE_LIMITED,
    observation_pb2.FAILURE_KIND_PROVIDER_ERROR,
    observation_pb2.FAILURE_KIND_BROKEN_RESPONSE,
}


@dataclass(frozen=True, slots=True)
class ToolSpec:
    name: str
    description: str
    parameters: Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class RequestedCall:
    call_id: str
    name: str
    # Exactly as the model wrote them, which may not be JSON.
    arguments: str


@dataclass(frozen=True, slots=True)
class Reply:
    text: str
    calls: Sequence[RequestedCall]
    usage: Usage
    # The provider ended it early, at its token limit or by its content filter.
    is_cut_off: bool = False


class ModelFailure(Exception):
    """It holds no text of the provider's, which can echo a prompt or a key."""

    def __init__(
        self, kind: FailureKind.ValueType, *, status_code: int = 0, retry_after: float = 0, hint: str = ""
    ) -> None:
        self.kind = kind
        self.status_code = status_code
        self.retry_after = retry_after
        # Our own words for a cause that the provider named by a known code.
        self.hint = hint

    @property
    def is_transient(self) -> bool:
        return self.kind in _TRANSIENT

    @property
    def was_dispatched(self) -> bool:
        return self.kind != observation_pb2.FAILURE_KIND_UNREACHABLE

    @property
    def may_be_billed(self) -> bool:
        """A provider does not bill what it answers with an error. It may bill an answer that never arrived."""
        return self.was_dispatched and not self.status_code


class Model(Protocol):
    async def reply(self, model: str, transcript: Sequence[Entry], tools: Sequence[ToolSpec]) -> Reply:
        """One attempt. Raises `ModelFailure`."""
