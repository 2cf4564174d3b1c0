"""The built-in agent's loop. It acts only on what its journal holds, so any replica can go on with it."""

import asyncio
from collections.abc import Sequence
from datetime import UTC, datetime

from wakeline._entries import text_of
from wakeline.history.v1.entry_pb2 import ENTRY_KIND_SUMMARY, Entry, Part
from wakeline.publisher.v1.task_pb2 import TASK_STATUS_RUNNING
from wakeline.runtime.v1.execution_pb2 import ContextCut, ContextSummarized, ExecutionEvent
from wakeline.trajectory.v1.observation_pb2 import FAILURE_KIND_MALFORMED_OUTPUT
from wakeline_runtime import prompts
from wakeline_runtime.agents import tool_arguments
from wakeline_runtime.agents.builtin import reminders
from wakeline_runtime.agents.builtin.backend import Backend
from wakeline_runtime.agents.builtin.model_client import ModelClient
from wakeline_runtime.config.profiles import Agents
from wakeline_runtime.errors import HandedOver, TurnFailed
from wakeline_runtime.models.dialects import TOOL_CHOICE_VOIDS_CACHE
from wakeline_runtime.models.interface import Reply
from wakeline_runtime.models.model_failure import ModelFailure
from wakeline_runtime.store.records import TurnResult, completed, stopped
from wakeline_runtime.tools.interface import ToolResult, ToolSpec
from wakeline_runtime.transcript import entries as transcript
from wakeline_runtime.transcript import trajectory_steps
from wakeline_runtime.turn.context import Turn

MAX_REPAIRS = 3


class Loop:
    def __init__(self, turn: Turn, agents: Agents, backend: Backend) -> None:
        self._journal = turn.journal
        self._ledger = turn.journal.ledger
        self._toolbox = turn.toolbox
        self._publisher = turn.publisher
        self._profile = turn.profile
        self._model = ModelClient(turn, agents, backend)
        self._has_reported_cut = False
        # False once the model has failed to summarize, so that each later step does not pay for two more tries.
        self._can_summarize = True

    async def run(self, replica_stopping: asyncio.Event) -> TurnResult:
        standing = self._journal.standing
        while True:
            if (answer := standing.answer) is not None and not await self._remind(answer):
                return completed(answer)
            # A commit can learn of a stop before the supervisor does, if another replica took it.
            if why := self._ledger.execution.stop:
                return stopped(why)
            if replica_stopping.is_set():
                await self._ledger.commit()
                raise HandedOver
            tools = await self._toolbox.specs()
            if standing.open_calls:
                await self._run_tool(next(iter(standing.open_calls.values())))
                continue
            try:
                await self._ask_the_model(self._model.offer(tools))
            except ModelFailure as failure:
                await self._model.adapt_to(failure)

    async def _remind(self, answer: str) -> bool:
        """Tells the model what its last reply lacks. Returns False if that reply ends the turn."""
        ledger, standing = self._ledger, self._journal.standing
        # The work is delivered, so the closing words are not worth another call.
        if "submit_review" in standing.used_tools:
            return False
        owed = await self._owed_tool()
        lack = reminders.shortfall(answer, was_cut_off=ledger.run.was_cut_off, owes_review=owed == "submit_review")
        is_last_chance = ledger.run.malformed_replies > MAX_REPAIRS or standing.reminders >= reminders.MAX_REMINDERS
        if lack and is_last_chance:
            raise lack.failure
        if not lack and (owed != "comment" or standing.reminders or is_last_chance):
            return False
        text = lack.reminder if lack else reminders.NO_COMMENT
        reminder = transcript.of_reminder(ledger.run, transcript.model_call_id(standing.reply[-1]), text)
        ledger.record(steps=[trajectory_steps.notice("reminder", text, datetime.now(UTC))])
        await self._journal.append([reminder])
        return True

    async def _owed_tool(self) -> str | None:
        """The tool that the turn's task is waiting for, if the model can still call it."""
        if self._publisher is None:
            return None
        task = await self._ledger.retry_on_outage(self._publisher.task)
        tool = "submit_review" if task.expects_review else "comment"
        # A task has a reason once the publisher has refused its tools, such as because the head has moved.
        is_waiting = task.status == TASK_STATUS_RUNNING and not task.reason
        is_offered = any(spec.name == tool for spec in await self._toolbox.specs())
        return tool if is_waiting and is_offered and tool not in self._journal.standing.used_tools else None

    async def _run_tool(self, call: Entry) -> None:
        journal, ledger, name = self._journal, self._ledger, call.tool_call.name
        try:
            # Only the last call of a reply can have been cut, and what is left of it may well be valid JSON.
            if ledger.run.was_cut_off and len(journal.standing.open_calls) == 1:
                raise tool_arguments.MalformedArguments(prompts.NOT_RUN_CUT_OFF)
            parsed = tool_arguments.parse(text_of(call))
        except tool_arguments.MalformedArguments as fault:
            return await journal.end_call(call, ToolResult(str(fault), failed=True))
        if ledger.run.begun_call == call.entry_id:
            return await journal.end_call(call, ToolResult(prompts.OUTCOME_UNKNOWN, failed=True))
        if self._toolbox.may_repeat(name):
            journal.begin_call(call)
        else:
            await journal.catch_up()
            journal.begin_call(call)
            ledger.change(begun_call=call.entry_id)
            await ledger.commit()
        async with journal.catching_up():
            result = await self._toolbox.call(name, parsed)
        return await journal.end_call(call, result)

    async def _ask_the_model(self, tools: Sequence[ToolSpec]) -> None:
        ledger, composer = self._ledger, self._model.composer
        if ledger.run.malformed_replies > MAX_REPAIRS:
            message = f"The model's tool calls were still malformed after {MAX_REPAIRS} repairs. Try another model."
            raise TurnFailed("MODEL_MALFORMED_OUTPUT", message)
        await self._model.check_limits()
        request = await composer.whole(tools)
        if not composer.fits(request):
            if ledger.run.settled_position and self._can_summarize:
                return await self._summarize(tools)
            request = await composer.shortened(request)
            self._report_cut()

        settled = {"settled_position": ledger.run.head_position, "settled_checkpoint_id": ledger.run.head_checkpoint_id}
        call, reply = await self._model.ask(
            request, "review" if self._journal.has_task else "work", self._instructions()
        )
        entries, is_malformed = transcript.of_reply(ledger.run, call.call_id, reply.entries), self._is_malformed(reply)
        failure_kind = FAILURE_KIND_MALFORMED_OUTPUT if is_malformed else None
        call.finish(entries, last_sent=self._journal.standing.last_entry_id, failure_kind=failure_kind)
        # A reply without calls counts too, because the model is asked again only if it fell short.
        malformed_replies = ledger.run.malformed_replies + 1 if is_malformed or not reply.calls else 0
        ledger.change(malformed_replies=malformed_replies, was_cut_off=reply.is_cut_off, **settled)
        return await (self._journal.append_soon if reply.calls else self._journal.append)(entries)

    async def _summarize(self, tools: Sequence[ToolSpec]) -> None:
        """Of all but the latest exchange. That is what the last request held, so it fits, and is in the cache."""
        ledger = self._ledger
        keeps_the_cache = self._model.composer.settings.api not in TOOL_CHOICE_VOIDS_CACHE
        summary = await self._ask_for_summary(tools, prompts.SUMMARY.text, forbids_calls=keeps_the_cache)
        if summary is None:
            await self._model.check_limits()
            summary = await self._ask_for_summary(tools, prompts.SHORTER_SUMMARY, forbids_calls=True)
        # Without a summary, the oldest turns are left out instead.
        ledger.change(settled_position=0, settled_checkpoint_id="")
        self._can_summarize = summary is not None
        if summary:
            ledger.tell(ExecutionEvent(context_summarized=ContextSummarized(entry_id=summary.entry_id)))
            await self._journal.append([summary])

    async def _ask_for_summary(self, tools: Sequence[ToolSpec], question: str, *, forbids_calls: bool) -> Entry | None:
        """Returns None if the reply is empty, is cut off or calls a tool."""
        run, composer = self._ledger.run, self._model.composer
        request = await composer.whole(
            tools, run.settled_checkpoint_id, closing_question=question, forbids_calls=forbids_calls
        )
        if not composer.fits(request):
            request = await composer.shortened(request)
        call, reply = await self._model.ask(request, "summary", prompts.SUMMARY._replace(text=question))
        text = transcript.said_in(reply.entries)
        if reply.is_cut_off or reply.calls or not text.strip():
            call.finish((), last_sent="", failure_kind=FAILURE_KIND_MALFORMED_OUTPUT)
            return None
        summary = transcript.entry(
            run,
            f"{call.call_id}.summary",
            ENTRY_KIND_SUMMARY,
            Part(text=text),
            summary_end_position=run.settled_position,
            provenance={"provider": run.provider, "model": run.model},
        )
        call.finish([summary], last_sent="")
        return summary

    def _report_cut(self) -> None:
        """Once in a turn, because every later request is cut too."""
        if not self._has_reported_cut:
            self._has_reported_cut = True
            message = "The conversation does not fit the model's context, so the model was sent only a part of it."
            self._ledger.tell(ExecutionEvent(context_cut=ContextCut(message=message)))
            self._ledger.record(steps=[trajectory_steps.notice("context cut", message, datetime.now(UTC))])

    def _instructions(self) -> prompts.Prompt | None:
        """None if the session may have brought its own."""
        execution, has_task = self._ledger.execution, self._journal.has_task
        are_ours = has_task or self._profile.instructions or (execution.makes_session and not execution.task_id)
        return prompts.instructions(self._profile, has_task=has_task) if are_ours else None

    def _is_malformed(self, reply: Reply) -> bool:
        if not reply.calls:
            has_submitted = "submit_review" in self._journal.standing.used_tools
            return not has_submitted and (reply.is_cut_off or not transcript.said_in(reply.entries).strip())
        try:
            for call in reply.calls:
                tool_arguments.parse(text_of(call))
        except tool_arguments.MalformedArguments:
            return True
        return reply.is_cut_off or not all(self._toolbox.knows(call.tool_call.name) for call in reply.calls)
