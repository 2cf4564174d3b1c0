"""Reads a source run's input and its tool calls: from its session if the runtime ran it, or else from its steps."""

from collections import Counter
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass

import wakeline
from wakeline._chat_messages import Piece
from wakeline._entry_text_and_media import text_of
from wakeline._explanations import RunExplanation
from wakeline.history.v1 import entry_pb2
from wakeline.history.v1.entry_pb2 import Entry, Part
from wakeline.trajectory.v1 import run_pb2
from wakeline.trajectory.v1.run_pb2 import Step
from wakeline.trajectory.v1.service_pb2 import (
    STEP_PART_INPUT,
    STEP_PART_OUTPUT,
    GetRunRequest,
    ReadStepRequest,
    StepPart,
)
from wakeline_chassis.database.database import Database
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.identity.caller import service_caller
from wakeline_runtime import prompts
from wakeline_runtime.replays import reasons, recorded_messages
from wakeline_runtime.replays.reasons import Skipped
from wakeline_runtime.replays.recorded_calls import RecordedCall
from wakeline_runtime.replays.recorded_messages import Item
from wakeline_runtime.store import turns
from wakeline_runtime.store.queries import executions, runs
from wakeline_runtime.store.records import Execution, Run
from wakeline_runtime.store.replay_records import ReplayRun
from wakeline_runtime.tools.interface import ToolResult
from wakeline_runtime.tools.toolbox import is_refusal
from wakeline_runtime.transcript.entries import prompt_id

# The most text of tool calls and results that a turn holds in memory.
MAX_RECORD_BYTES = 64 * 2**20
# How many of a trace's last model calls are tried, to find one that continues the conversation of its first.
_LAST_CALLS_TRIED = 8
# The runtime gives these results to calls that no tool answered.
_UNANSWERED = (prompts.NOT_RUN_CUT_OFF, prompts.NOT_RUN_TURN_OVER, prompts.CANCELLED)


@dataclass(frozen=True, slots=True)
class SourceInput:
    """What a source run started from."""

    # The parts of its prompt. None at all asks the agent to continue.
    prompt: Sequence[Part]
    # The conversation before the prompt, as a checkpoint of the source's session or else as entries.
    checkpoint_id: str = ""
    entries: Sequence[Entry] = ()
    result_schema: str = ""
    # Set if the run is a review, as `owner/repository#number`.
    pull_request: str = ""


@dataclass(frozen=True, slots=True)
class SessionSource:
    """A turn of one of the runtime's executions. Its session holds its input and its calls exactly."""

    client: wakeline.AsyncClient
    execution: Execution
    run: Run
    # For a review, the child runs that read its groups and checked its findings.
    children: Sequence["SessionSource"] = ()

    async def input(self) -> SourceInput:
        before = ""
        async for entry in self._entries(max(self.run.first_position - 1, 1)):
            if entry.entry_id == prompt_id(self.run):
                return SourceInput(list(entry.parts), checkpoint_id=before, result_schema=self.run.result_schema)
            before = entry.checkpoint_id
        raise Skipped(reasons.INPUT_NOT_REACHED)

    async def calls(self) -> list[RecordedCall]:
        found, size = list[RecordedCall](), 0
        for source in (self, *self.children):
            entries = []
            async for entry in source._entries(source.run.first_position):
                if entry.turn_id == source.run.run_id and entry.HasField("tool_call"):
                    if (size := size + entry.ByteSize()) > MAX_RECORD_BYTES:
                        raise Skipped(reasons.SOURCE_TOO_LARGE)
                    entries.append(entry)
            found += _answered_calls(entries)
        return found

    def _entries(self, start_position: int) -> AsyncIterator[Entry]:
        """Reads at the run's own checkpoint, so that a later rewind changes nothing."""
        if not self.run.head_checkpoint_id:
            raise Skipped(reasons.INPUT_NOT_REACHED)
        session_id, checkpoint_id = self.execution.session_id, self.run.head_checkpoint_id
        return self.client.entries(session_id, checkpoint_id=checkpoint_id, start_position=start_position)


@dataclass(frozen=True, slots=True)
class StepSource:
    """A traced or recorded run. Its input is what its first model call was sent."""

    client: wakeline.AsyncClient
    record: RunExplanation

    async def input(self) -> SourceInput:
        calls = self._model_calls()
        items = (await self._sent(calls[0]) if calls else []) or await self._prompt_steps()
        entries, prompt = recorded_messages.to_input(items)
        return SourceInput(prompt, entries=entries)

    async def calls(self) -> list[RecordedCall]:
        """Prefers the calls as the model wrote and read them. Many tool spans wrap the arguments and the result."""
        steps = [step for step in self.record.steps if step.kind == run_pb2.STEP_KIND_TOOL_CALL]
        if sum(step.input.size_bytes + step.output.size_bytes for step in steps) > MAX_RECORD_BYTES:
            raise Skipped(reasons.SOURCE_TOO_LARGE)
        found = await self._calls_in_messages()
        covered = Counter(call.tool for call in found)
        for step in steps:
            covered[step.name] -= 1
            if covered[step.name] < 0 and step.HasField("output") and not _is_cut(step):
                result = ToolResult(await self._text(step, STEP_PART_OUTPUT), failed=step.failed)
                if call := RecordedCall.parse(step.name, await self._text(step, STEP_PART_INPUT), result):
                    found.append(call)
        return found

    def _model_calls(self) -> list[Step]:
        """Returns a step for each call from the first to the run's model. Those before it are such as embeddings."""
        calls = self.record.model_calls
        is_chat = [any(step.name == self.record.run.model for step in steps) for steps in calls]
        return [steps[0] for steps in calls[is_chat.index(True) if any(is_chat) else 0 :]]

    async def _calls_in_messages(self) -> list[RecordedCall]:
        calls = self._model_calls()
        first = await self._sent(calls[0]) if len(calls) > 1 else []
        for number in range(len(calls) - 1, 0, -1)[:_LAST_CALLS_TRIED] if first else ():
            if calls[number].messages.cut_by_writer and not calls[number].messages.entry_id:
                continue
            sent = await self._sent(calls[number])
            if len(sent) > len(first) and sent[len(first) - 1] == first[-1]:
                added = sent[len(first) :]
                if all(item.piece.kind != "tool call" for item in added):
                    # Some instrumentations record a tool call only in the reply that makes it.
                    added = [*await self._replies(calls[:number]), *added]
                return recorded_messages.answered_calls(added)
        return []

    async def _sent(self, step: Step) -> list[Item]:
        if step.messages.cut_by_writer and not step.messages.entry_id:
            raise Skipped(reasons.INPUT_TRUNCATED)
        sent = await self.client.explain.input(self.record.run.run_id, step.step_id)
        for error in sent.unavailable.values():
            raise error
        if any(part.HasField("media") for entry in sent.entries for part in entry.parts):
            raise Skipped(reasons.INPUT_UNREADABLE)
        return recorded_messages.items_of(sent.messages)

    async def _replies(self, steps: Sequence[Step]) -> list[Item]:
        replies = [await self.client.explain.reply(self.record.run.run_id, step.step_id) for step in steps]
        return recorded_messages.items_of(message for reply in replies for message in reply.messages)

    async def _prompt_steps(self) -> list[Item]:
        """Returns the instructions and the prompt that the run's steps begin with."""
        roles, items = {run_pb2.STEP_KIND_INSTRUCTIONS: "system", run_pb2.STEP_KIND_PROMPT: "user"}, []
        for step in self.record.steps:
            if step.kind in (run_pb2.STEP_KIND_MODEL_CALL, run_pb2.STEP_KIND_TOOL_CALL):
                break
            if step.kind in roles and _is_cut(step):
                raise Skipped(reasons.INPUT_TRUNCATED)
            if step.kind in roles and (text := await self._text(step, STEP_PART_INPUT)):
                items.append(Item(roles[step.kind], Piece("text", text)))
        return items

    async def _text(self, step: Step, part: StepPart.ValueType) -> str:
        preview = step.input if part == STEP_PART_INPUT else step.output
        if not preview.truncated:
            return preview.text
        request = ReadStepRequest(run_id=self.record.run.run_id, step_id=step.step_id, part=part)
        return b"".join([chunk.data async for chunk in self.client.trajectory.ReadStep(request)]).decode()


async def open_source(
    database: Database, client: wakeline.AsyncClient, tenant: str, replayed: ReplayRun
) -> SessionSource | StepSource:
    """Finds a source run as it is now. Raises `wakeline.NotFound` or `Skipped` if it has been deleted or erased."""
    # A run can name any session, so only its owner's view is safe to read it with.
    client = client.acting_for(tenant, replayed.source_owner or None)
    run = (await client.trajectory.GetRun(GetRunRequest(run_id=replayed.source_run_id))).run
    if run.erased:
        raise Skipped(reasons.SOURCE_ERASED)
    if run.execution_id:
        async with database.transaction(service_caller(tenant)) as tx:
            execution = await executions.find(tx, execution_id=run.execution_id, owner=run.owner)
            turn = await runs.find(tx, run_id=run.run_id, execution_id=run.execution_id)
            children = await _children(tx, client, turn) if turn and run.task_id else []
        if execution and execution.erased:
            raise Skipped(reasons.SOURCE_ERASED)
        if execution and turn:
            return SessionSource(client, execution, turn, children)
    return StepSource(client, await client.explain.steps(run.run_id))


async def _children(tx: Transaction, client: wakeline.AsyncClient, parent: Run) -> list[SessionSource]:
    """Returns the child runs whose sessions can be read."""
    found = []
    for run in await turns.descendants(tx, parent):
        execution = await executions.find(tx, execution_id=run.execution_id)
        if execution and not execution.erased and run.head_checkpoint_id:
            found.append(SessionSource(client, execution, run))
    return found


def _answered_calls(entries: Sequence[Entry]) -> list[RecordedCall]:
    """Returns the calls among a turn's entries that a tool answered, in the order of the calls."""
    asked: dict[int, Entry] = {}
    answered = {}
    for entry in entries:
        if entry.kind == entry_pb2.ENTRY_KIND_TOOL_CALL:
            asked[entry.position] = entry
        elif call := asked.pop(entry.tool_call.call_position, None):
            result = ToolResult(text_of(entry), failed=entry.tool_call.failed)
            if not (result.failed and (result.text in _UNANSWERED or is_refusal(result))):
                answered[call.position] = RecordedCall.parse(call.tool_call.name, text_of(call), result)
    return [call for _, call in sorted(answered.items()) if call]


def _is_cut(step: Step) -> bool:
    return step.input.cut_by_writer or step.output.cut_by_writer
