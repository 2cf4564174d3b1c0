"""Combines a turn's tool servers into one namespace, and offers only the tools that the current mode allows."""

import hashlib
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from wakeline_chassis.tool_argument_repair import decode_strings
from wakeline_runtime.config.agents_schema import PUBLISHER, WORKSPACE, Profile
from wakeline_runtime.tools.interface import ToolResult, ToolServer, ToolSpec

# Every provider accepts tool names within these limits.
_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_-]")
_MAX_NAME = 64
_REFUSED = ", so the call was refused. The tools on offer: "
# The server of the tools that only a replay's record answers. No configured server can have this name.
RECORD = "(record)"


class _Tool(NamedTuple):
    server: str
    own_name: str
    spec: ToolSpec


class Toolbox:
    def __init__(self, profile: Profile, servers: Mapping[str, ToolServer], mode: Callable[[], str]) -> None:
        self._profile = profile
        self._servers = servers
        self._mode = mode
        self._listed: set[str] = set()
        self._tools: dict[str, _Tool] = {}

    @property
    def servers(self) -> Mapping[str, ToolServer]:
        return self._servers

    def with_servers(self, servers: Mapping[str, ToolServer], *, also_allowed: Mapping[str, str]) -> "Toolbox":
        """Returns a toolbox of other servers in the same mode. `also_allowed` adds one tool by server to every mode."""
        modes = {
            name: {**mode, **{server: (*mode.get(server, ()), tool) for server, tool in also_allowed.items()}}
            for name, mode in self._profile.modes.items()
        }
        return Toolbox(self._profile.model_copy(update={"modes": modes}), servers, self._mode)

    async def specs(self) -> list[ToolSpec]:
        """Returns the tools that the current mode allows. A server is contacted only once a mode needs it."""
        for server in self._profile.modes.get(self._mode(), {}):
            if server in self._servers and server not in self._listed:
                for spec in await self._servers[server].specs():
                    name = exposed_name(server, spec.name)
                    self._tools[name] = _Tool(server, spec.name, replace(spec, name=name))
                self._listed.add(server)
        return [tool.spec for tool in self._tools.values() if self._allows(tool)]

    def knows(self, name: str) -> bool:
        return name in self._tools

    def is_configured(self, name: str) -> bool:
        """Whether the tool is a configured MCP server's, and not one of Wakeline's own."""
        return self._tools[name].server not in (PUBLISHER, WORKSPACE)

    def may_repeat(self, name: str) -> bool:
        return name in self._tools and self._tools[name].spec.is_idempotent

    def is_read_only(self, name: str) -> bool:
        return name in self._tools and self._tools[name].spec.is_read_only

    async def call(self, name: str, arguments: Mapping[str, Any], call_id: str) -> ToolResult:
        offered = ", ".join(spec.name for spec in await self.specs()) or "none"
        tool = self._tools.get(name)
        if tool is None or not self._allows(tool):
            why = "There is no such tool" if tool is None else f"The mode is now {self._mode()}, which lacks this tool"
            return ToolResult(f"{why}{_REFUSED}{offered}.", failed=True)
        decoded = decode_strings(arguments, tool.spec.parameters)
        return await self._servers[tool.server].call(tool.own_name, decoded, call_id)

    def _allows(self, tool: _Tool) -> bool:
        return self._profile.allows(self._mode(), tool.server, tool.own_name)


def is_refusal(result: ToolResult) -> bool:
    """Whether a result says that the tool was not on offer, so that it is no answer of the tool's."""
    return result.failed and _REFUSED in result.text


def exposed_name(server: str, tool: str) -> str:
    """Returns a tool's exposed name. Configured servers get a prefix, so they cannot impersonate built-in tools."""
    if server in (PUBLISHER, WORKSPACE):
        return tool
    name = tool if server == RECORD else f"{server}__{tool}"
    if len(name) <= _MAX_NAME and not _NOT_IN_A_NAME.search(name):
        return name
    unique = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:8]
    return f"{_NOT_IN_A_NAME.sub('_', name)[: _MAX_NAME - 9]}_{unique}"
