"""Builds the entries that a turn appends to its session, and derives the turn's progress from them."""

import copy
import json
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from wakeline._entry_text_and_media import text_of
from wakeline._ids_and_utf8 import cut, encodable
from wakeline.history.v1 import entry_pb2
from wakeline.history.v1.entry_pb2 import Entry, Media, Part
from wakeline_runtime.prompts import Prompt
from wakeline_runtime.results.answer_format import result_request
from wakeline_runtime.store.event_text import prompt_index
from wakeline_runtime.store.records import Run
from wakeline_runtime.tools.interface import ToolResult
from wakeline_runtime.transcript.attachments import to_part
from wakeline_runtime.transcript.call_ids import CallIds

# Far larger than any model's context, and within the size limit of an entry.
MAX_RESULT_BYTES = 8 * 2**20

_INSTRUCTIONS = ".instructions"
_RESULT = ".result"
_REMINDER = ".reminder"
_INPUT_CUT = ".input-cut"
_REMEMBERED_RESULT_CHARS = 1000


class Briefing(NamedTuple):
    """What the runtime has prepared for a turn, to be sent ahead of its prompt."""

    instructions: Prompt
    # If there are several texts, the first is one that other turns are likely to share.
    context: Sequence[str]
    # JSON that is stored with the input, and is never sent to a model.
    plan: str
    # When the preparation began.
    start: datetime


def new_entry(run: Run, entry_id: str, kind: entry_pb2.EntryKind.ValueType, *parts: Part, **fields: Any) -> Entry:
    return Entry(entry_id=entry_id, kind=kind, turn_id=run.run_id, input_id=run.input_id, parts=parts, **fields)


def input_entry(run: Run, prompt: str, attachments: Sequence[Media]) -> Entry:
    parts = [*([Part(text=prompt)] if prompt else []), *map(to_part, attachments)]
    if run.result_schema:
        parts.append(Part(text=result_request(run.result_schema)))
    return prompt_entry(run, parts)


def prompt_entry(run: Run, parts: Sequence[Part]) -> Entry:
    kind = entry_pb2.ENTRY_KIND_USER if parts else entry_pb2.ENTRY_KIND_CONTINUATION
    return new_entry(run, prompt_id(run), kind, *parts)


def briefed_entry(message: Entry, briefing: Briefing) -> Entry:
    """Puts a briefing in front of an input, in one entry: some chat templates reject two user messages in a row."""
    briefed = copy.copy(message)
    del briefed.parts[:]
    briefed.parts.extend(
        [*(Part(text=text) for text in briefing.context), Part(envelope=briefing.plan), *message.parts]
    )
    return briefed


def envelope_of(entry: Entry) -> str:
    return "".join(part.envelope for part in entry.parts)


def prompt_id(run: Run) -> str:
    return f"{run.run_id}.prompt"


def instructions_id(turn_id: str) -> str:
    return turn_id + _INSTRUCTIONS


def instructions_entry(run: Run, text: str, replaces: Sequence[Entry] = ()) -> Entry:
    positions = [entry.position for entry in replaces]
    kind = entry_pb2.ENTRY_KIND_SYSTEM
    return new_entry(run, instructions_id(run.run_id), kind, Part(text=text), replaced_positions=positions)


def is_runtime_instructions(entry: Entry) -> bool:
    return entry.entry_id == instructions_id(entry.turn_id)


def is_reminder(entry: Entry) -> bool:
    return entry.entry_id.endswith(_REMINDER)


def takeover_entry(run: Run) -> Entry:
    """Builds the entry that marks a failover. It moves the session's head, and is never sent to a model."""
    mark = Part(json=json.dumps({"wakeline": "takeover"}))
    return new_entry(run, f"{uuid.uuid4().hex}.takeover", entry_pb2.ENTRY_KIND_OPAQUE, mark)


def input_cut_entry(run: Run) -> Entry:
    """Builds the entry that marks that the model was sent only a part of the turn's input."""
    mark = Part(json=json.dumps({"wakeline": "input cut"}))
    return new_entry(run, run.run_id + _INPUT_CUT, entry_pb2.ENTRY_KIND_OPAQUE, mark)


def reply_entries(run: Run, call_id: str, outputs: Iterable[Entry]) -> list[Entry]:
    """Builds the entries of a model's reply. Their ids start with the model call's id, which links them to it."""
    entries = []
    for index, output in enumerate(outputs):
        entry = new_entry(
            run, f"{call_id}.{index}", output.kind, provenance={"provider": run.provider, "model": run.model}
        )
        entry.MergeFrom(output)
        entries.append(entry)
    return entries


def reminder_entry(run: Run, call_id: str, text: str) -> Entry:
    """Builds a reminder to the model as a user entry, since some providers reject a later system message."""
    part = Part(text=f"[Wakeline] {text}")
    return new_entry(run, call_id + _REMINDER, entry_pb2.ENTRY_KIND_USER, part, written_by="Wakeline")


def closing_entry(run: Run, text: str) -> Entry:
    """Builds an answer that the runtime gives in the model's place, once the turn's work is done."""
    part = Part(text=text)
    return new_entry(run, f"{run.run_id}.closing", entry_pb2.ENTRY_KIND_ASSISTANT, part, written_by="Wakeline")


def result_entry(run: Run, call: Entry, result: ToolResult) -> Entry:
    whole = encodable(result.text)
    kept = cut(whole, MAX_RESULT_BYTES)
    parts = [Part(text=kept if len(kept) == len(whole) else f"{kept}\n[The rest was cut.]")]
    if result.trace:
        parts.append(Part(trace=result.trace))
    if result.data:
        parts.append(Part(envelope=result.data))
    answered = {"call_id": call.tool_call.call_id, "name": call.tool_call.name, "failed": result.failed}
    return new_entry(run, call.entry_id + _RESULT, entry_pb2.ENTRY_KIND_TOOL_RESULT, *parts, tool_call=answered)


def model_call_id(entry: Entry) -> str:
    return entry.entry_id.partition(".")[0]


def assistant_text(entries: Iterable[Entry]) -> str:
    return "\n\n".join(text_of(each) for each in entries if each.kind == entry_pb2.ENTRY_KIND_ASSISTANT)


@dataclass(slots=True)
class TranscriptState:
    """The few facts that a turn keeps about its entries, so that its memory does not grow with its length."""

    # Tool calls without a result, keyed by entry id because some providers give every call the same call id.
    open_calls: dict[str, Entry] = field(default_factory=dict)
    # The tool calls of the latest reply that had any, with or without a result.
    latest_calls: list[Entry] = field(default_factory=list)
    # The agent's latest reply, unless a tool's result or a reminder has come since.
    reply: list[Entry] = field(default_factory=list)
    call_ids: CallIds = field(default_factory=CallIds, compare=False)
    last_entry_id: str = ""
    reminders: int = 0
    # For each tool that has had a successful call, the start of its first result.
    used_tools: dict[str, str] = field(default_factory=dict)
    # The input's briefing, if it has one.
    context: list[str] = field(default_factory=list)
    plan: str = ""
    has_replied: bool = False
    was_input_cut: bool = False

    def add(self, entry: Entry) -> None:
        self.last_entry_id = entry.entry_id
        self.has_replied |= entry.HasField("provenance") and entry.kind != entry_pb2.ENTRY_KIND_SUMMARY
        match entry.kind:
            case entry_pb2.ENTRY_KIND_TOOL_CALL:
                self._add_call(entry)
            case entry_pb2.ENTRY_KIND_TOOL_RESULT:
                if call := self.open_calls.pop(entry.entry_id.removesuffix(_RESULT), None):
                    self.call_ids.add_result(call, entry)
                self.reply = []
                if not entry.tool_call.failed:
                    self.used_tools.setdefault(entry.tool_call.name, text_of(entry)[:_REMEMBERED_RESULT_CHARS])
            case entry_pb2.ENTRY_KIND_USER if is_reminder(entry):
                self.reply = []
                self.reminders += 1
            case entry_pb2.ENTRY_KIND_USER if plan := envelope_of(entry):
                self.context, self.plan = [part.text for part in entry.parts[: prompt_index(entry) - 1]], plan
            case entry_pb2.ENTRY_KIND_OPAQUE if entry.entry_id.endswith(_INPUT_CUT):
                self.was_input_cut = True
            case entry_pb2.ENTRY_KIND_ASSISTANT | entry_pb2.ENTRY_KIND_THINKING:
                self.reply.append(entry)

    def _add_call(self, call: Entry) -> None:
        if not self.open_calls:
            self.latest_calls = []
        self.latest_calls.append(call)
        self.open_calls[call.entry_id] = call
        self.call_ids.add_call(call)

    @property
    def answer(self) -> str | None:
        """The turn's final answer: the latest reply, if it calls no tool. Otherwise None."""
        return assistant_text(self.reply) if self.reply and not self.open_calls else None
