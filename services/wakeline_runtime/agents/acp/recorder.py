"""Records an ACP agent's updates as the same entries, steps and events that the built-in agent produces."""

import asyncio
import io
import itertools
import uuid
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

from wakeline._ids_and_utf8 import encodable
from wakeline.history.v1 import entry_pb2
from wakeline.history.v1.entry_pb2 import Entry, Part
from wakeline.trajectory.v1 import observation_pb2 as observed
from wakeline.type.v1.usage_pb2 import Usage
from wakeline_chassis.protobuf_conversion import timestamp
from wakeline_runtime.agents.acp.update_types import (
    PromptResult,
    TextChunk,
    ToolCallReport,
    Update,
    add_usage,
    output_limit_exceeded,
)
from wakeline_runtime.agents.model_call_recorder import CallObserver
from wakeline_runtime.tools.interface import ToolResult
from wakeline_runtime.transcript import entries, trajectory_steps
from wakeline_runtime.turn.state import TurnState
from wakeline_runtime.turn.transcript_writer import TranscriptWriter

MAX_REPLY_BYTES = 8 * 2**20
MAX_OPEN_CALLS = 128
MAX_CALLS = 10_000
_MAX_HELD_BYTES = 32 * 2**20
# After this much streamed text the agent waits for a commit. Each chunk counts extra, since it may be an event.
_UNCOMMITTED_BYTES = 2**20
_CHUNK_BYTES = 512

_UNREPORTED = "outcome unknown: the agent ended its turn without saying how this call ended."


@dataclass(slots=True)
class _Reply:
    """The agent's thinking and answer text since its last tool call."""

    message_id: str = field(default_factory=lambda: uuid.uuid4().hex)
    since: datetime = field(default_factory=lambda: datetime.now(UTC))
    thought: io.StringIO = field(default_factory=io.StringIO)
    answer: io.StringIO = field(default_factory=io.StringIO)
    size: int = 0
    agent_message_id: str | None = None


class PromptObserver:
    """Records an ACP prompt as one model call, since the protocol does not report the agent's own model requests."""

    def __init__(self, state: TurnState, model: str, *, stage: str, is_repair: bool = False) -> None:
        """Records the call's start. Commit it before prompting, so a crash shows as unknown usage, not as none."""
        self._state = state
        self._model = model
        self._repairs = int(is_repair)
        self._observer = CallObserver(state, model, stage)
        self.call_id = self._observer.call_id
        self._observer.record([self._event(observed.CALL_EVENT_KIND_ATTEMPT_STARTED)])

    def record_partial_reply(self, reply: Sequence[Entry], since: datetime) -> None:
        """Records what the agent said before a tool call. The step has no model call id, so usage is shown once."""
        now = datetime.now(UTC)
        step = trajectory_steps.model_call(reply[0].entry_id, self._model, since, now, reply)
        step.ClearField("call_id")
        self._state.record_steps(step)

    def finish(
        self,
        reply: Sequence[Entry],
        since: datetime,
        usage: Usage,
        failure: observed.FailureKind.ValueType = observed.FAILURE_KIND_UNSPECIFIED,
    ) -> None:
        end = datetime.now(UTC)
        outcome = {
            "outcome": observed.OUTCOME_FAILED if failure else observed.OUTCOME_SUCCEEDED,
            "failure_kind": failure,
            # A wall clock can step back.
            "duration": max(end - self._observer.start, timedelta()),
        }
        events = [
            self._event(observed.CALL_EVENT_KIND_ATTEMPT_FINISHED, **outcome),
            self._event(
                observed.CALL_EVENT_KIND_CALL_FINISHED,
                attempts=1,
                structural_repairs=self._repairs,
                usage=usage,
                **outcome,
            ),
        ]
        self._observer.record(events, end_time=timestamp(end), failure_kind=failure)
        step = trajectory_steps.model_call(self.call_id, self._model, since, end, reply, failed=bool(failure))
        self._state.record_steps(step)

    def _event(self, kind: observed.CallEventKind.ValueType, **fields: Any) -> observed.CallEvent:
        return self._observer.event(kind, attempt=1, generation=self._repairs, dispatched=True, **fields)


class Recorder:
    def __init__(self, transcript: TranscriptWriter, observer: PromptObserver) -> None:
        self._transcript = transcript
        self._state = transcript.state
        self._observer = observer
        self._writing = asyncio.Lock()
        self._numbers = itertools.count()
        self._reply = _Reply()
        self._uncommitted = 0
        self._calls = 0
        # Keyed by the agent's call id: its open tool calls, and the entries of those that are already recorded.
        self._reports: dict[str, ToolCallReport] = {}
        self._entries: dict[str, Entry] = {}
        self._ended: set[int] = set()
        # For each tool, the number of proxied calls that are not yet matched with a report from the agent.
        self._unmatched = Counter[str]()
        # The sum of the agent's usage updates. Each is of finished calls, so it counts however the turn ends.
        self._usage = Usage()
        self._is_finished = False

    async def record_update(self, update: Update) -> None:
        async with self._writing:
            if self._is_finished:
                return
            if isinstance(update, TextChunk):
                await self._add_text(update)
            elif isinstance(update, Usage):
                add_usage(self._usage, update)
            elif update.is_new or hash(update.call_id) not in self._ended:
                await self._update_call(update)

    async def record_permission_request(self, update: ToolCallReport) -> ToolCallReport:
        """Records the tool call that the agent asks permission for, and returns all that is known about it."""
        async with self._writing:
            return update if self._is_finished else await self._update_call(update)

    async def begin_proxied_call(self, name: str, arguments: str) -> Entry:
        """Records a call to one of the runtime's tools as it arrived, regardless of what the agent reports."""
        async with self._writing:
            self._unmatched[name] += 1
            return await self._begin(name, arguments)

    def call_id_of(self, call: Entry) -> str:
        return self._transcript.so_far.call_ids.of(call)

    async def end_proxied_call(self, call: Entry, result: ToolResult) -> None:
        async with self._writing:
            await self._end(call, result)

    async def finish(self, answer: PromptResult | None, *, was_cancelled: bool = False) -> None:
        """Records the end of the prompt. `answer` is None if the agent failed, and its text so far is still kept."""
        async with self._writing:
            left = [report for report in self._reports.values() if report.call_id not in self._entries]
            late = []
            # One at a time, because together they may be more than an append holds.
            for report in (each for each in left if not self._match(each)):
                late.append(self._call(report.name, report.arguments))
                await self._transcript.append(late[-1:])
            await self._transcript.end_calls([*self._entries.values(), *late], ToolResult(_UNREPORTED, failed=True))
            reply, since = self._take_reply()
            if was_cancelled or answer is None:
                failure = observed.FAILURE_KIND_CANCELLED if was_cancelled else observed.FAILURE_KIND_OTHER
                self._observer.finish(reply, since, self._usage, failure)
            else:
                # An agent that reports in both ways reports the same tokens twice.
                self._observer.finish(reply, since, self._usage if self._usage.ListFields() else answer.usage)
                self._state.finish_acp_prompt(answer.stop_reason)
            self._is_finished = True
            await (self._transcript.append(reply) if reply else self._transcript.store.commit())

    def abandon(self) -> None:
        """Records the prompt as cancelled without awaiting anything, for use while the turn is being cancelled."""
        if not self._is_finished:
            self._is_finished = True
            self._observer.finish((), self._reply.since, self._usage, observed.FAILURE_KIND_CANCELLED)

    async def _add_text(self, chunk: TextChunk) -> None:
        reply = self._reply
        buffer = reply.thought if chunk.is_thought else reply.answer
        is_another = buffer.tell() and chunk.message_id not in (None, reply.agent_message_id)
        text = f"\n\n{chunk.text}" if is_another else chunk.text
        size = len(text.encode(errors="surrogatepass"))
        if reply.size + size > MAX_REPLY_BYTES:
            raise output_limit_exceeded(f"{MAX_REPLY_BYTES // 2**20} MiB of text between two tool calls")
        if not text:
            return
        if not reply.size:
            reply.since = datetime.now(UTC)
        reply.size += size
        reply.agent_message_id = chunk.message_id or reply.agent_message_id
        buffer.write(text)
        self._state.stream_text(reply.message_id, text, chunk.is_thought)
        self._uncommitted += size + _CHUNK_BYTES
        if self._uncommitted > _UNCOMMITTED_BYTES:
            self._uncommitted = 0
            await self._transcript.store.commit()

    async def _update_call(self, update: ToolCallReport) -> ToolCallReport:
        known = self._reports.get(update.call_id)
        self._reports[update.call_id] = report = known.updated(update) if known else update
        self._ended.discard(hash(report.call_id))
        if not known:
            self._count_call()
        self._check_held()
        if report.is_over:
            await self._close(report)
        elif report.is_described and not report.proxied_tool and report.call_id not in self._entries:
            self._entries[report.call_id] = await self._begin(report.name, report.arguments)
        return report

    async def _close(self, report: ToolCallReport) -> None:
        del self._reports[report.call_id]
        self._ended.add(hash(report.call_id))
        call = self._entries.pop(report.call_id, None)
        if call or not self._match(report):
            await self._end(call or await self._begin(report.name, report.arguments), report.result)

    def _match(self, report: ToolCallReport) -> bool:
        """Returns whether a report duplicates a call that really came through the proxy. A name alone hides no call."""
        if (tool := report.proxied_tool) and self._unmatched[tool]:
            self._unmatched[tool] -= 1
            return True
        return False

    async def _begin(self, name: str, arguments: str) -> Entry:
        reply, since = self._take_reply()
        if reply:
            self._observer.record_partial_reply(reply, since)
        call = self._call(name, arguments)
        await self._transcript.append([*reply, call])
        return call

    def _call(self, name: str, arguments: str) -> Entry:
        # Use a new call id, because a provider that is later sent this transcript might reject the agent's.
        named = {"call_id": f"call_{uuid.uuid4().hex[:24]}", "name": name}
        call = self._entry(entry_pb2.ENTRY_KIND_TOOL_CALL, Part(json=arguments), tool_call=named)
        self._transcript.begin_call(call)
        return call

    async def _end(self, call: Entry, result: ToolResult) -> None:
        await self._transcript.end_call(call, result)
        if self._reply.size:
            # The reply is still streaming, and must be withdrawn if it breaks off.
            self._state.open_stream(self._reply.message_id)
        else:
            self._reply.since = datetime.now(UTC)

    def _take_reply(self) -> tuple[list[Entry], datetime]:
        reply, self._reply = self._reply, _Reply()
        texts = {entry_pb2.ENTRY_KIND_THINKING: reply.thought, entry_pb2.ENTRY_KIND_ASSISTANT: reply.answer}
        made = [self._entry(kind, Part(text=encodable(text.getvalue()))) for kind, text in texts.items() if text.tell()]
        return made, reply.since

    def _entry(self, kind: entry_pb2.EntryKind.ValueType, part: Part, **fields: object) -> Entry:
        entry_id = f"{self._observer.call_id}.{next(self._numbers)}"
        return entries.new_entry(self._state.run, entry_id, kind, part, **fields)

    def _count_call(self) -> None:
        self._calls += 1
        if self._calls > MAX_CALLS:
            raise output_limit_exceeded(f"{MAX_CALLS} tool calls in one turn")
        if len(self._reports) > MAX_OPEN_CALLS:
            raise output_limit_exceeded(f"{MAX_OPEN_CALLS} open tool calls")

    def _check_held(self) -> None:
        so_far = self._transcript.so_far
        written = sum(entry.ByteSize() for entry in (*so_far.reply, *so_far.open_calls.values()))
        if written + sum(report.size for report in self._reports.values()) > _MAX_HELD_BYTES:
            raise output_limit_exceeded(f"{_MAX_HELD_BYTES // 2**20} MiB in its open tool calls")
