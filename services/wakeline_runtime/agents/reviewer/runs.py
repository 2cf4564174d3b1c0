"""Runs the model loops of a review: in the task's own run, or in a child run within the same limits."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from wakeline._entry_text_and_media import text_of
from wakeline.runtime.v1.execution_pb2 import ExecutionError
from wakeline.type.v1.termination_pb2 import TERMINATION_STOPPED
from wakeline_runtime import prompts
from wakeline_runtime.agents.builtin.goal import Goal
from wakeline_runtime.agents.builtin.loop import AgentLoop
from wakeline_runtime.agents.builtin.provider_backend import Backend
from wakeline_runtime.agents.builtin.usage_limits import Limits
from wakeline_runtime.agents.reviewer import toolset
from wakeline_runtime.agents.reviewer.goal import FinalCallGoal
from wakeline_runtime.agents.reviewer.tool_schemas import InvalidArguments
from wakeline_runtime.config.agents_schema import Agents
from wakeline_runtime.errors import HandedOver, TurnFailed
from wakeline_runtime.store.records import TurnResult
from wakeline_runtime.tools.interface import ToolResult
from wakeline_runtime.tools.publisher_client import TASK_IS_OVER
from wakeline_runtime.transcript.entries import Briefing
from wakeline_runtime.turn.child_runs import ChildRuns
from wakeline_runtime.turn.context import TurnContext
from wakeline_runtime.turn.runner import Agent
from wakeline_runtime.turn.session_setup import open_turn

# Child runs stop at this share of the profile's time limit, so that their parent has time to submit what they found.
_CHILDRENS_SHARE_OF_TIME = 0.9

# These phrases are published, so they hold no provider's address or message, and no amount of money.
_WHY_UNFINISHED = {
    "STEP_LIMIT": "the review reached its profile's limit on model calls (`max_model_calls`)",
    "TOKEN_LIMIT": "the review reached its profile's limit on tokens (`max_tokens`)",
    "COST_LIMIT": "the review reached its profile's limit on cost (`max_cost`)",
    "TIME_LIMIT": "the review reached its profile's time limit (`max_seconds`)",
    "BUDGET_SPENT": "the daily budget is spent",
}


def why_unfinished(failure: TurnFailed) -> str:
    return _WHY_UNFINISHED.get(failure.reason, f"a child run ended early (`{failure.reason}`)")


@dataclass(frozen=True, slots=True)
class ReviewRuns:
    # The task's own turn.
    root: TurnContext
    agents: Agents
    backend: Backend
    children: ChildRuns
    replica_stopping: asyncio.Event

    async def loop(self, turn: TurnContext, goal: Goal) -> TurnResult:
        return await AgentLoop(turn, self.agents, self.backend, goal).run(self.replica_stopping)

    async def until_final_call(
        self, turn: TurnContext, final: toolset.FinalTool, choice: toolset.Choice, instructions: prompts.Prompt
    ) -> TurnResult:
        """Runs a loop that ends with a call of `final`, unless the profile's own instructions may ask for more."""
        is_child = turn.state.execution.is_child
        may_go_on = bool(turn.profile.instructions) and not is_child
        choice = toolset.all_but_begin_review if may_go_on else choice

        async def handle(arguments: Mapping[str, Any]) -> ToolResult:
            calls = (call for call in turn.transcript.so_far.latest_calls if call.tool_call.name == final.spec.name)
            if len(set(map(text_of, calls))) > 1:
                raise InvalidArguments("Your reply has several calls of this tool, but only one can be accepted.")
            return await final.handle(arguments)

        only_one = replace(final, handle=handle)
        turn = replace(turn, toolbox=toolset.toolbox_for(self.root.toolbox, only_one, choice, is_child=is_child))
        return await self.loop(turn, FinalCallGoal(turn, final.spec.name, instructions, ends_turn=not may_go_on))

    async def child(
        self, parent: TurnContext, name: str, prompt: str, brief: Callable[[], Awaitable[Briefing]], agent: Agent
    ) -> str | TurnFailed:
        """Returns the data of a child run's final call, or why there is none. A finished child is not run again."""
        outcome = await self._child(parent, name, prompt, brief, agent)
        if isinstance(outcome, TurnFailed) and parent.state.execution.replay_id:
            # What is left of a review that a replay's limit cut short would be compared as if it were the profile's.
            await Limits(parent.store, self.agents, self.root.profile).check_shared()
        return outcome

    async def _child(
        self, parent: TurnContext, name: str, prompt: str, brief: Callable[[], Awaitable[Briefing]], agent: Agent
    ) -> str | TurnFailed:
        profile = self.root.profile
        profile = profile.model_copy(update={"max_seconds": profile.max_seconds * _CHILDRENS_SHARE_OF_TIME})

        async def work(turn: TurnContext) -> TurnResult:
            if not turn.is_taken_over:
                await open_turn(turn.transcript, self.agents, profile, await brief())
            return await agent(turn)

        if not await self.children.exists(parent, name):
            if self.replica_stopping.is_set():
                raise HandedOver
            try:
                await Limits(parent.store, self.agents, profile).check()
            except TurnFailed as limit:
                return limit
            if parent.store.stopwatch.seconds >= profile.max_seconds:
                return TurnFailed("TIME_LIMIT", "The run has no time left for a child run.")
        outcome = await self.children.run(replace(parent, profile=profile), name, prompt, work)
        if not isinstance(outcome, ExecutionError):
            return outcome
        if outcome.reason in TASK_IS_OVER:
            raise TurnFailed(outcome.reason, outcome.message, termination=TERMINATION_STOPPED)
        return TurnFailed(outcome.reason, outcome.message)
