"""A tool, wherever it runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from wakeline.history.v1.entry_pb2 import ToolTrace


@dataclass(frozen=True, slots=True)
class ToolSpec:
    name: str
    description: str
    parameters: Mapping[str, Any]
    # Calling it again does no harm, so a call whose outcome is unknown may be repeated.
    is_idempotent: bool = False


@dataclass(frozen=True, slots=True)
class ToolResult:
    text: str
    failed: bool = False
    trace: ToolTrace | None = None


class ToolServer(Protocol):
    async def specs(self) -> Sequence[ToolSpec]:
        """The same tools in the same order each time, because they begin the prompt that providers cache."""

    async def call(self, name: str, arguments: Mapping[str, Any]) -> ToolResult:
        """What the model can mend is a failed result, not an exception. Cancelling the call ends its work."""
