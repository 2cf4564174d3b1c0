"""Chooses the tools that a reviewer's run is offered: the reads that it can use, and one tool that ends its work."""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from wakeline_runtime.agents.reviewer.tool_schemas import InvalidArguments
from wakeline_runtime.config.agents_schema import PUBLISHER
from wakeline_runtime.tools.interface import ToolResult, ToolServer, ToolSpec
from wakeline_runtime.tools.publisher_client import REFUSALS, end_turn_if_task_is_over
from wakeline_runtime.tools.publisher_tool_names import BEGIN_REVIEW, READ_PULL_REQUEST
from wakeline_runtime.tools.toolbox import Toolbox

Handler = Callable[[Mapping[str, Any]], Awaitable[ToolResult]]
Choice = Callable[[ToolSpec], bool]


def reads_code(spec: ToolSpec) -> bool:
    """Chooses the publisher's tools for a review, whose first request holds all that `read_pull_request` would add."""
    return spec.is_read_only and spec.name != READ_PULL_REQUEST


def reads(spec: ToolSpec) -> bool:
    return spec.is_read_only


def all_but_begin_review(spec: ToolSpec) -> bool:
    """Chooses the publisher's tools for a profile with its own instructions, which may name any of them."""
    return spec.name != BEGIN_REVIEW


@dataclass(frozen=True, slots=True)
class FinalTool:
    spec: ToolSpec
    handle: Handler


def toolbox_for(toolbox: Toolbox, final: FinalTool, choice: Choice, *, is_child: bool) -> Toolbox:
    """Returns a run's toolbox. Child runs share their parent's workspace and MCP servers, so they may only read."""
    servers: dict[str, ToolServer] = {
        name: _Selection(server, reads) if is_child else server for name, server in toolbox.servers.items()
    }
    servers[PUBLISHER] = _Selection(toolbox.servers[PUBLISHER], choice, [final])
    return toolbox.with_servers(servers, also_allowed={PUBLISHER: final.spec.name} if is_child else {})


def _without_length_limits(spec: ToolSpec) -> ToolSpec:
    """Removes limits that every request would repeat, and that no ordinary path or pattern comes near."""
    properties = {
        name: {keyword: value for keyword, value in schema.items() if keyword != "maxLength"}
        for name, schema in spec.parameters["properties"].items()
    }
    return replace(spec, parameters={**spec.parameters, "properties": properties}) if spec.is_read_only else spec


@dataclass(frozen=True, slots=True)
class _Selection:
    """Some of a server's tools, and tools of the runtime's own that replace any of the same name."""

    server: ToolServer
    choice: Choice
    own: Collection[FinalTool] = ()

    async def specs(self) -> Sequence[ToolSpec]:
        own = {tool.spec.name: tool.spec for tool in self.own}
        chosen = (spec for spec in await self.server.specs() if self.choice(spec) and spec.name not in own)
        return [*(map(_without_length_limits, chosen) if own else chosen), *own.values()]

    async def call(self, name: str, arguments: Mapping[str, Any], call_id: str = "") -> ToolResult:
        tool = next((tool for tool in self.own if tool.spec.name == name), None)
        if tool is None:
            result = await self.server.call(name, arguments, call_id)
            if self.own:
                end_turn_if_task_is_over(result)
            return result
        try:
            return await tool.handle(arguments)
        except (InvalidArguments, *REFUSALS) as refusal:
            # The model's arguments are the fields of the publisher's assessment.
            problem = str(refusal).replace("assessment.findings", "findings").replace("assessment.score", "score")
            return ToolResult(f"Refused. Fix this, and call {name} again with everything: {problem}", failed=True)
