"""The echo tool for probe executions, which only test whether an agent can call a tool."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from wakeline_runtime.config.agents_schema import Profile
from wakeline_runtime.tools.interface import ToolResult, ToolSpec
from wakeline_runtime.tools.toolbox import Toolbox

_SERVER = "probe"
_PARAMETERS = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}


class _Echo:
    async def specs(self) -> Sequence[ToolSpec]:
        return [ToolSpec("echo", "Returns the text that it is given.", _PARAMETERS, is_idempotent=True)]

    async def call(self, name: str, arguments: Mapping[str, Any], call_id: str = "") -> ToolResult:
        text = arguments.get("text")
        return ToolResult(text) if isinstance(text, str) else ToolResult("text must be a string.", failed=True)


def probe_toolbox(profile: Profile, mode: Callable[[], str]) -> Toolbox:
    """Returns a toolbox with only the echo tool, so that a probe execution cannot change anything."""
    modes = {name: {_SERVER: ("*",)} for name in profile.modes}
    return Toolbox(profile.model_copy(update={"modes": modes}), {_SERVER: _Echo()}, mode)
