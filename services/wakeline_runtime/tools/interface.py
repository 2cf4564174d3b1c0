"""The types that all tool servers share: a tool's definition, its result, and the `ToolServer` protocol."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from wakeline.history.v1.entry_pb2 import ToolTrace


@dataclass(frozen=True, slots=True)
class ToolSpec:
    name: str
    description: str
    parameters: Mapping[str, Any]
    # Whether a call with an unknown outcome can safely be retried.
    is_idempotent: bool = False
    # Whether the tool changes nothing, so that its calls may run concurrently.
    is_read_only: bool = False


@dataclass(frozen=True, slots=True)
class ToolResult:
    text: str
    failed: bool = False
    trace: ToolTrace | None = None
    # JSON that is stored with the result for the runtime, and is never sent to a model.
    data: str = ""


class ToolServer(Protocol):
    async def specs(self) -> Sequence[ToolSpec]:
        """Returns the tool definitions, always in the same order, because they are part of the cached prompt prefix."""

    async def call(self, name: str, arguments: Mapping[str, Any], call_id: str = "") -> ToolResult:
        """Runs a tool. An error that the model can fix is returned as a failed result. Cancellation stops the tool.

        `call_id` is the same for each repeat of a call. Only a configured MCP server needs it.
        """
