"""Runs the runtime's tools for an ACP agent, one call at a time, and records each call before it runs."""

import asyncio
import json
from collections.abc import Mapping, Sequence
from typing import Any

from wakeline._ids_and_utf8 import cut, encodable
from wakeline_runtime import prompts
from wakeline_runtime.agents import tool_arguments
from wakeline_runtime.agents.acp.protocol.client import AcpClient
from wakeline_runtime.agents.acp.recorder import MAX_CALLS, Recorder
from wakeline_runtime.agents.acp.update_types import output_limit_exceeded
from wakeline_runtime.tools.interface import ToolResult, ToolSpec
from wakeline_runtime.tools.toolbox import Toolbox

_MAX_WAITING = 32

_NO_TURN = ToolResult("The tool was not run: no turn is under way.", failed=True)
_BUSY = ToolResult(f"The tool was not run: {_MAX_WAITING} calls are waiting already.", failed=True)
_NOT_RUN = ToolResult(prompts.NOT_RUN_TURN_OVER, failed=True)
_CANCELLED = ToolResult(prompts.ABANDONED, failed=True)


class ToolProxy:
    def __init__(self, toolbox: Toolbox, specs: Sequence[ToolSpec]) -> None:
        self._toolbox = toolbox
        self._specs = specs
        self._prompted: tuple[AcpClient, Recorder] | None = None
        self._one_at_a_time = asyncio.Lock()
        self._count = 0
        # Each call's task, with an event that is set when its result is no longer wanted.
        self._calls: dict[asyncio.Task[ToolResult], asyncio.Event] = {}

    def open(self, client: AcpClient, recorder: Recorder) -> None:
        self._prompted = client, recorder

    def stop(self) -> None:
        """Cancels the running tool call, and prevents the waiting ones from starting."""
        self._prompted = None
        for unwanted in self._calls.values():
            unwanted.set()

    async def close(self) -> None:
        """Stops all tool calls, and waits until each has its result recorded."""
        self.stop()
        await asyncio.gather(*self._calls)

    async def abandon(self) -> None:
        self.stop()
        for call in self._calls:
            call.cancel()
        await asyncio.gather(*self._calls, return_exceptions=True)

    async def specs(self) -> Sequence[ToolSpec]:
        return self._specs

    async def call(self, name: str, given: Mapping[str, Any], call_id: str = "") -> ToolResult:
        if self._prompted is None:
            return _NO_TURN
        if len(self._calls) >= _MAX_WAITING:
            return _BUSY
        # Run the call in its own task, so that its result is recorded even if the agent abandons it.
        unwanted = asyncio.Event()
        call = asyncio.create_task(self._record_and_run(*self._prompted, name, given, unwanted))
        self._calls[call] = unwanted
        call.add_done_callback(self._calls.pop)
        try:
            return await asyncio.shield(call)
        finally:
            unwanted.set()

    async def _record_and_run(
        self, client: AcpClient, recorder: Recorder, name: str, given: Mapping[str, Any], unwanted: asyncio.Event
    ) -> ToolResult:
        text = encodable(json.dumps(given, ensure_ascii=False))
        try:
            self._count += 1
            if self._count > MAX_CALLS:
                raise output_limit_exceeded(f"{MAX_CALLS} tool calls in one turn")
            async with self._one_at_a_time:
                await client.flush_updates()
                known = name if self._toolbox.knows(name) else "unknown_tool"
                call = await recorder.begin_proxied_call(known, cut(text, tool_arguments.MAX_ARGUMENT_BYTES))
                call_id = recorder.call_id_of(call)
                result = _NOT_RUN if unwanted.is_set() else await self._run(name, text, call_id, unwanted)
                await recorder.end_proxied_call(call, result)
        except Exception as error:
            # An error that would end the built-in agent's turn ends this turn too.
            client.abort(error)
            return _CANCELLED
        return result

    async def _run(self, name: str, text: str, call_id: str, unwanted: asyncio.Event) -> ToolResult:
        try:
            running = asyncio.create_task(self._toolbox.call(name, tool_arguments.parse(text), call_id))
        except tool_arguments.MalformedArguments as problem:
            return ToolResult(str(problem), failed=True)
        watching = asyncio.create_task(unwanted.wait())
        try:
            await asyncio.wait([running, watching], return_when=asyncio.FIRST_COMPLETED)
        finally:
            running.cancel()
            watching.cancel()
            await asyncio.wait([running])
        return _CANCELLED if running.cancelled() else running.result()
