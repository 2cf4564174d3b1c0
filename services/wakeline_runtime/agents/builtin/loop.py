"""The built-in agent's loop of model calls and tool calls. It acts on stored state, so any replica can resume it."""

import asyncio
from collections.abc import Sequence

from wakeline._entry_text_and_media import text_of
from wakeline.history.v1.entry_pb2 import ENTRY_KIND_SUMMARY, Entry, Part
from wakeline.runtime.v1.execution_pb2 import ContextCut, ContextSummarized, ExecutionEvent
from wakeline.trajectory.v1.observation_pb2 import FAILURE_KIND_MALFORMED_OUTPUT
from wakeline_runtime import prompts
from wakeline_runtime.agents import tool_arguments
from wakeline_runtime.agents.builtin import reminders
from wakeline_runtime.agents.builtin.goal import Goal
from wakeline_runtime.agents.builtin.model_client import ModelClient
from wakeline_runtime.agents.builtin.provider_backend import Backend
from wakeline_runtime.agents.builtin.tool_runner import ToolRunner
from wakeline_runtime.config.agents_schema import Agents
from wakeline_runtime.errors import HandedOver, TurnFailed
from wakeline_runtime.models.call_types import Reply
from wakeline_runtime.models.dialects import TOOL_CHOICE_VOIDS_CACHE
from wakeline_runtime.models.model_failure import ModelFailure
from wakeline_runtime.store.records import TurnResult, completed, stopped
from wakeline_runtime.tools.interface import ToolSpec
from wakeline_runtime.transcript import trajectory_steps
from wakeline_runtime.transcript.entries import assistant_text, model_call_id, new_entry, reminder_entry, reply_entries
from wakeline_runtime.turn.context import TurnContext

MAX_REPAIRS = 3


class AgentLoop:
    def __init__(self, turn: TurnContext, agents: Agents, backend: Backend, goal: Goal) -> None:
        self._transcript = turn.transcript
        self._state = turn.state
        self._store = turn.store
        self._toolbox = turn.toolbox
        self._goal = goal
        self._tools = ToolRunner(turn)
        self._model = ModelClient(turn, agents, backend)
        self._has_reported_truncation = False
        # False once the model has failed to summarize, so that each later step does not pay for two more tries.
        self._can_summarize = True

    async def run(self, replica_stopping: asyncio.Event) -> TurnResult:
        so_far = self._transcript.so_far
        while True:
            if (answer := so_far.answer) is not None and not await self._send_reminder(answer):
                return completed(answer)
            if not so_far.open_calls and (message := self._goal.closing_message):
                await self._transcript.append_answer(message)
                return completed(message)
            # If another replica handled the stop request, a commit can see it before the runner is notified.
            if why := self._state.execution.stop:
                return stopped(why)
            if replica_stopping.is_set():
                await self._store.commit()
                raise HandedOver
            tools = await self._toolbox.specs()
            if so_far.open_calls:
                await self._tools.run_next()
                continue
            try:
                await self._call_model(self._model.select_tools(tools))
            except ModelFailure as failure:
                await self._model.adapt_to(failure)

    async def _send_reminder(self, answer: str) -> bool:
        """Tells the model what its last reply lacks. Returns False if that reply ends the turn."""
        state, so_far = self._state, self._transcript.so_far
        if self._goal.is_reached:
            return False
        defect = reminders.find_defect(answer, was_cut_off=state.run.was_cut_off) or await self._goal.missing_call()
        defect = defect or await self._goal.invalid_answer(answer)
        is_last_chance = state.run.malformed_replies > MAX_REPAIRS or so_far.reminders >= reminders.MAX_REMINDERS
        if not defect or (defect.is_tolerated and (so_far.reminders or is_last_chance)):
            return False
        if is_last_chance:
            raise defect.failure
        reminder = reminder_entry(state.run, model_call_id(so_far.reply[-1]), defect.reminder)
        state.record_steps(trajectory_steps.notice("reminder", defect.reminder))
        await self._transcript.append([reminder])
        return True

    async def _call_model(self, tools: Sequence[ToolSpec]) -> None:
        state, builder = self._state, self._model.builder
        if state.run.malformed_replies > MAX_REPAIRS:
            message = f"The model's tool calls were still malformed after {MAX_REPAIRS} repairs. Try another model."
            raise TurnFailed("MODEL_MALFORMED_OUTPUT", message)
        await self._model.limits.check()
        request = await builder.build(tools)
        if not builder.fits(request):
            if state.run.settled_position and self._can_summarize:
                return await self._summarize(tools)
            request = await builder.shorten(request)
            await self._report_truncation()

        call, reply = await self._model.ask(request, self._goal.stage, self._goal.instructions)
        entries, is_malformed = reply_entries(state.run, call.call_id, reply.entries), self._is_malformed(reply)
        failure_kind = FAILURE_KIND_MALFORMED_OUTPUT if is_malformed else None
        call.finish(entries, last_sent=self._transcript.so_far.last_entry_id, failure_kind=failure_kind)
        # A reply without calls counts too, because the model is asked again only if it fell short.
        state.accept_reply(needs_repair=is_malformed or not reply.calls, was_cut_off=reply.is_cut_off)
        return await (self._transcript.append_deferred if reply.calls else self._transcript.append)(entries)

    async def _summarize(self, tools: Sequence[ToolSpec]) -> None:
        """Summarizes all but the latest exchange. The last request held exactly that, so it fits and is cached."""
        state = self._state
        keeps_the_cache = self._model.builder.settings.api not in TOOL_CHOICE_VOIDS_CACHE
        summary = await self._ask_for_summary(tools, prompts.SUMMARY.text, forbids_calls=keeps_the_cache)
        if summary is None:
            await self._model.limits.check()
            summary = await self._ask_for_summary(tools, prompts.SHORTER_SUMMARY, forbids_calls=True)
        # Without a summary, the oldest turns are left out instead.
        state.finish_summarizing()
        self._can_summarize = summary is not None
        if summary:
            state.add_event(ExecutionEvent(context_summarized=ContextSummarized(entry_id=summary.entry_id)))
            await self._transcript.append([summary])

    async def _ask_for_summary(self, tools: Sequence[ToolSpec], question: str, *, forbids_calls: bool) -> Entry | None:
        """Asks the model for a summary. Returns None if the reply is empty, is cut off or calls a tool."""
        run, builder = self._state.run, self._model.builder
        request = await builder.build(
            tools, run.settled_checkpoint_id, closing_question=question, forbids_calls=forbids_calls
        )
        if not builder.fits(request):
            request = await builder.shorten(request)
        call, reply = await self._model.ask(request, "summary", prompts.SUMMARY._replace(text=question))
        text = assistant_text(reply.entries)
        if reply.is_cut_off or reply.calls or not text.strip():
            call.finish((), last_sent="", failure_kind=FAILURE_KIND_MALFORMED_OUTPUT)
            return None
        summary = new_entry(
            run,
            f"{call.call_id}.summary",
            ENTRY_KIND_SUMMARY,
            Part(text=text),
            summary_end_position=run.settled_position,
            provenance={"provider": run.provider, "model": run.model},
        )
        call.finish([summary], last_sent="")
        return summary

    async def _report_truncation(self) -> None:
        """Reports that the conversation was truncated, once per turn, because later requests are truncated too."""
        if not self._has_reported_truncation:
            self._has_reported_truncation = True
            message = "The conversation does not fit the model's context, so the model was sent only a part of it."
            self._state.add_event(ExecutionEvent(context_cut=ContextCut(message=message)))
            self._state.record_steps(trajectory_steps.notice("context cut", message))
            await self._goal.on_context_cut()

    def _is_malformed(self, reply: Reply) -> bool:
        if not reply.calls:
            return not self._goal.is_reached and (reply.is_cut_off or not assistant_text(reply.entries).strip())
        try:
            for call in reply.calls:
                tool_arguments.parse(text_of(call))
        except tool_arguments.MalformedArguments:
            return True
        return reply.is_cut_off or not all(self._toolbox.knows(call.tool_call.name) for call in reply.calls)
