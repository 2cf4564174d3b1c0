"""Chooses the tools that the model is offered, so that one bad tool cannot make the provider reject every call."""

from collections.abc import Sequence

from wakeline.runtime.v1.execution_pb2 import ExecutionEvent, ToolsLeftOut
from wakeline_runtime.models.tool_schemas import make_portable
from wakeline_runtime.tools.interface import ToolSpec
from wakeline_runtime.tools.toolbox import Toolbox
from wakeline_runtime.transcript import trajectory_steps
from wakeline_runtime.turn.state import TurnState


class ToolSelector:
    def __init__(self, state: TurnState, toolbox: Toolbox) -> None:
        self._state = state
        self._toolbox = toolbox
        # Portable specs by tool name. None marks a tool that the provider does not accept.
        self._portable: dict[str, ToolSpec | None] = {}
        self._offered: list[ToolSpec] = []
        self._reported: set[str] = set()

    def choose(self, tools: Sequence[ToolSpec], limit: int) -> list[ToolSpec]:
        """Returns at most `limit` usable tools. Tools of configured MCP servers are dropped first, from the end."""
        self._portable |= {tool.name: make_portable(tool) for tool in tools if tool.name not in self._portable}
        unusable = [tool.name for tool in tools if not self._portable[tool.name]]
        self._report(unusable, "Its schema does not describe an object of arguments.")
        usable = [spec for tool in tools if (spec := self._portable[tool.name])]
        ranked = sorted((tool.name for tool in usable), key=self._toolbox.is_configured)
        why = f"The API takes {limit} tools at most. Name fewer in the profile's mode."
        self._report(ranked[limit:], why)
        kept = set(ranked[:limit])
        self._offered = [tool for tool in usable if tool.name in kept]
        return self._offered

    def withdraw(self, name_or_index: str, why: str) -> bool:
        """Stops offering a tool that the provider rejected, given its lower-case name or index.

        Returns False, and changes nothing, unless the tool belongs to a configured MCP server.
        """
        for index, tool in enumerate(self._offered):
            if name_or_index in (tool.name.lower(), str(index)) and self._toolbox.is_configured(tool.name):
                self._portable[tool.name] = None
                self._report([tool.name], why)
                return True
        return False

    def _report(self, names: Sequence[str], why: str) -> None:
        if new := [name for name in names if name not in self._reported]:
            self._reported.update(new)
            self._state.add_event(ExecutionEvent(tools_left_out=ToolsLeftOut(names=new, message=why)))
            self._state.record_steps(trajectory_steps.notice("tools left out", f"{', '.join(new)}. {why}"))
