"""Runs the tool calls of a model's reply: reads concurrently, and every other call alone and in order."""

import asyncio
import itertools
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any

from wakeline._entry_text_and_media import text_of
from wakeline.history.v1.entry_pb2 import Entry
from wakeline_runtime import prompts
from wakeline_runtime.agents import tool_arguments
from wakeline_runtime.tools.interface import ToolResult
from wakeline_runtime.turn.context import TurnContext

# The most reads that are running or waiting to be recorded. This also bounds the results that are held in memory.
MAX_CONCURRENT_READS = 8


class ToolRunner:
    def __init__(self, turn: TurnContext) -> None:
        self._transcript = turn.transcript
        self._state = turn.state
        self._store = turn.store
        self._toolbox = turn.toolbox

    async def run_next(self) -> None:
        """Runs the first open call. If it only reads, so do the reads that directly follow it."""
        calls = list(self._transcript.so_far.open_calls.values())
        reads = list(itertools.takewhile(lambda call: self._toolbox.is_read_only(call.tool_call.name), calls))
        # Only the last call of a reply can have been cut, and what is left of it may well be valid JSON.
        cut_off = calls[-1] if self._state.run.was_cut_off else None
        await self._run_together(reads or calls[:1], cut_off)

    async def _run_together(self, calls: Sequence[Entry], cut_off: Entry | None) -> None:
        """Records results in the order of their calls, which is how calls with equal ids are paired with them."""
        waiting = iter(calls)
        running = deque[tuple[Entry, asyncio.Task[ToolResult]]]()
        try:
            while True:
                for call in itertools.islice(waiting, MAX_CONCURRENT_READS - len(running)):
                    running.append((call, asyncio.create_task(self._result(call, is_cut_off=call is cut_off))))
                if not running:
                    return
                call, task = running[0]
                async with self._transcript.flush_if_slow():
                    result = await task
                running.popleft()
                await self._transcript.end_call(call, result)
        finally:
            for _, task in running:
                task.cancel()
            await asyncio.gather(*(task for _, task in running), return_exceptions=True)

    async def _result(self, call: Entry, *, is_cut_off: bool) -> ToolResult:
        if is_cut_off:
            return ToolResult(prompts.NOT_RUN_CUT_OFF, failed=True)
        try:
            arguments = tool_arguments.parse(text_of(call))
        except tool_arguments.MalformedArguments as problem:
            return ToolResult(str(problem), failed=True)
        if self._state.run.begun_call == call.entry_id:
            return ToolResult(prompts.OUTCOME_UNKNOWN, failed=True)
        return await self._call(call, arguments)

    async def _call(self, call: Entry, arguments: Mapping[str, Any]) -> ToolResult:
        transcript, name = self._transcript, call.tool_call.name
        may_repeat = self._toolbox.may_repeat(name)
        # A task's writes reach GitHub, so they follow an append, which proves that nobody changed the session.
        if not may_repeat or (self._state.is_for_task and not self._toolbox.is_read_only(name)):
            await transcript.flush()
        transcript.begin_call(call)
        if not may_repeat:
            self._state.begin_non_idempotent_call(call.entry_id)
            await self._store.commit()
        result = await self._toolbox.call(name, arguments, transcript.so_far.call_ids.of(call))
        transcript.stop_clock(call)
        return result
