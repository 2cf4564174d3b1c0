"""Converts transcript entries to a conversation, fixing or omitting whatever a provider would reject."""

import hashlib
import json
import re
from dataclasses import dataclass, field

from wakeline._entry_text_and_media import media_from_url
from wakeline.history.v1 import entry_pb2
from wakeline.history.v1.entry_pb2 import Entry, Media, Part
from wakeline.history.v1.rendering_pb2 import RENDERING_CHANGE_ADDED as ADDED
from wakeline.history.v1.rendering_pb2 import RENDERING_CHANGE_CUT as CUT
from wakeline.history.v1.rendering_pb2 import RENDERING_CHANGE_LEFT_OUT as LEFT_OUT
from wakeline.history.v1.rendering_pb2 import RENDERING_CHANGE_REWRITTEN as REWRITTEN
from wakeline_session_history.domain.rendering.conversation import (
    CONTINUE,
    Answer,
    Call,
    Content,
    Conversation,
    Dialect,
    Message,
    Notes,
    TextOutput,
    Thinking,
    Writer,
    text_in,
)
from wakeline_session_history.domain.rendering.replaced_instructions import Replacements
from wakeline_session_history.domain.rendering.transcript_window import Limits, Window
from wakeline_session_history.domain.rendering.verbatim_json import json_object
from wakeline_session_history.domain.truncation import boundary, fair_share

INTERRUPTED = "The call was interrupted, and has no result."
CUT_NOTE = "\n[The rest was cut.]"

# Matches the call ids that all three APIs accept, so that an id stays the same when a session changes provider.
_CALL_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
_NOT_IN_A_TOOL_NAME = re.compile(r"[^A-Za-z0-9_-]")
_MAX_TOOL_NAME = 64


@dataclass(frozen=True, slots=True)
class Target:
    dialect: Dialect
    provider: str
    model: str

    def is_author_of(self, entry: Entry) -> bool:
        pairs = ((self.provider, entry.provenance.provider), (self.model, entry.provenance.model))
        return not any(wanted and made and wanted != made for wanted, made in pairs)


@dataclass(slots=True)
class Normalizer:
    window: Window
    target: Target
    limits: Limits
    notes: Notes = field(default_factory=Notes)
    # Kept with the turns, because a conversation that is resumed changes none that were written.
    writer: Writer = field(init=False)
    # True if nothing was added to close the conversation, so later entries can be appended to what was built.
    is_resumable: bool = False
    # The turns of the conversation that was last returned, and those added since.
    _closed: list[Message | Answer] = field(default_factory=list)
    _turns: list[Message | Answer] = field(default_factory=list)
    # The answer that the model's next output belongs to, if nothing has come in between.
    _answer: Answer | None = None
    _open: dict[int, tuple[Answer, Call]] = field(default_factory=dict)
    _call_ids: set[str] = field(default_factory=set)
    _replacements: Replacements = field(default_factory=Replacements)

    def __post_init__(self) -> None:
        self.writer = self.target.dialect.writer(self.notes)

    def conversation(self) -> Conversation:
        window = self.window
        self._replacements = Replacements.within(window)
        for entry in window.instructions:
            self._add_entry(entry)
        if window.summary:
            if window.summarized:
                self.notes.add(LEFT_OUT, "SUMMARIZED", 1, window.summarized)
            if summary := self._content(window.summary):
                self._add_message(Message("user", ["Summary of the conversation so far:", *summary]))
        if window.drops_oldest:
            self.notes.add(LEFT_OUT, "OVER_BUDGET", window.summarized + 1, window.entries[0].position - 1)
        for entry in window.entries:
            self._add_entry(entry)
        return self._close()

    def resume(self, window: Window) -> Conversation:
        """Adds a longer window's new entries, and returns the whole conversation. Requires `is_resumable`."""
        added, self.window = window.entries[len(self.window.entries) :], window
        for entry in added:
            self._add_entry(entry)
        return self._close()

    def _close(self) -> Conversation:
        self.is_resumable = not self._open and self._answer is None
        for _, call in self._open.values():
            call.result, call.failed = [INTERRUPTED], True
            self.notes.add(ADDED, "CALL_INTERRUPTED", call.position)
        added, self._turns = self._turns, []
        self._closed += (turn for turn in added if isinstance(turn, Message) or self._drop_trailing_thinking(turn))
        if all(isinstance(turn, Message) and turn.role == "system" for turn in self._closed):
            self.notes.add(ADDED, "NOTHING_TO_ANSWER")
            self._closed.append(CONTINUE)
            self.is_resumable = False
        return self._closed

    def _add_entry(self, entry: Entry) -> None:
        match entry.kind:
            case entry_pb2.ENTRY_KIND_USER:
                self._add_unless_empty(entry, Message("user", self._content(entry)))
            case entry_pb2.ENTRY_KIND_SYSTEM:
                self._add_instructions(entry)
            case entry_pb2.ENTRY_KIND_CONTINUATION:
                self._add_message(CONTINUE)
            case entry_pb2.ENTRY_KIND_ASSISTANT:
                self._add_text(entry)
            case entry_pb2.ENTRY_KIND_THINKING:
                self._add_thinking(entry)
            case entry_pb2.ENTRY_KIND_TOOL_CALL:
                self._add_call(entry)
            case entry_pb2.ENTRY_KIND_TOOL_RESULT:
                self._add_result(entry)
            case entry_pb2.ENTRY_KIND_SUMMARY:
                if self.window.summary is None or entry.position != self.window.summary.position:
                    self.notes.add(LEFT_OUT, "SUMMARY_SUPERSEDED", entry.position)
            case _:
                self._omit_opaque(entry)

    def _add_instructions(self, entry: Entry) -> None:
        if entry.position in self._replacements.replaced:
            self.notes.add(LEFT_OUT, "INSTRUCTIONS_REPLACED", entry.position)
        for current in self._replacements.rendered_at.get(entry.position, [entry]):
            self._add_unless_empty(current, Message("system", self._content(current)))

    def _add_message(self, message: Message) -> None:
        self._turns.append(message)
        self._answer = None

    def _add_unless_empty(self, entry: Entry, message: Message) -> None:
        if message.content:
            self._add_message(message)
        else:
            self.notes.add(LEFT_OUT, "EMPTY", entry.position)

    def _current_answer(self) -> Answer:
        if self._answer is None:
            self._answer = Answer()
            self._turns.append(self._answer)
        return self._answer

    def _add_output(self, output: Thinking | TextOutput | Call) -> None:
        self._current_answer().outputs.append(output)

    def _omit_output(self, entry: Entry, reason: str) -> None:
        self._current_answer().is_whole = False
        self.notes.add(LEFT_OUT, reason, entry.position)

    def _omit_opaque(self, entry: Entry) -> None:
        """Omits an opaque entry. After thinking it may be a hosted tool's call, so the answer is marked incomplete."""
        self.notes.add(LEFT_OUT, "OPAQUE", entry.position)
        if self._answer and self._answer.outputs and isinstance(self._answer.outputs[-1], Thinking):
            self._answer.is_whole = False

    def _add_text(self, entry: Entry) -> None:
        if text := text_in(self._content(entry)):
            self._add_output(TextOutput(entry.position, text, self._item_id(entry), entry.provenance.phase))
        else:
            self._omit_output(entry, "EMPTY")

    def _add_thinking(self, entry: Entry) -> None:
        dialect, window = self.target.dialect, self.window
        seal = next((part.seal for part in entry.parts if part.HasField("seal")), entry_pb2.Seal())
        form = seal.WhichOneof("form")
        if any(part.HasField("reference") for part in entry.parts):
            self._omit_output(entry, "TOO_LARGE")
        elif form is None or not getattr(seal, form):
            self._omit_output(entry, "THINKING_UNSEALED")
        elif form not in dialect.seal_forms or not self.target.is_author_of(entry):
            self._omit_output(entry, "THINKING_FOREIGN")
        elif (window.summary and entry.position < window.summary.position and not dialect.needs_calls_intact) or (
            dialect.seals_bind_prefix
            and (window.drops_oldest or self.limits.is_tightened or self._replacements.follow(entry))
        ):
            self._omit_output(entry, "THINKING_STALE")
        else:
            if dialect.seals_bind_prefix and self._answer and self._answer.calls:
                # The model went on after an interruption, and signed the error results that it was sent.
                self._answer = None
            texts = [part.text for part in entry.parts if part.HasField("text")]
            self._add_output(Thinking(entry.position, texts, form, getattr(seal, form), entry.provenance.item_id))

    def _add_call(self, entry: Entry) -> None:
        call_id, name = entry.tool_call.call_id, entry.tool_call.name
        is_own = bool(self.target.provider) and self.target.provider == entry.provenance.provider
        keeps_id = is_own and self.target.dialect.needs_calls_intact
        while call_id in self._call_ids or not (keeps_id or _CALL_ID.fullmatch(call_id)):
            call_id = "call_" + hashlib.sha256(f"{entry.position} {call_id}".encode()).hexdigest()[:24]
            self.notes.add(REWRITTEN, "CALL_ID_ALIASED", entry.position)
        self._call_ids.add(call_id)
        if (accepted := _NOT_IN_A_TOOL_NAME.sub("_", name)[:_MAX_TOOL_NAME]) != name:
            self.notes.add(REWRITTEN, "TOOL_NAME_INVALID", entry.position)
        arguments = text_in(self._content(entry)) or "{}"
        if json_object(arguments) is None:
            self.notes.add(REWRITTEN, "ARGUMENTS_INVALID", entry.position)
            # Escaping can make a text six times as long, and it must still fit in a message.
            kept = arguments.encode()
            kept = kept[: boundary(kept, self.limits.text_bytes // 6)]
            arguments = json.dumps({"invalid_arguments": kept.decode()}, ensure_ascii=False)
        call = Call(entry.position, call_id, accepted, arguments, self._item_id(entry))
        self._add_output(call)
        self._open[entry.position] = self._current_answer(), call

    def _add_result(self, entry: Entry) -> None:
        if entry.tool_call.call_position not in self._open:
            self.notes.add(LEFT_OUT, "RESULT_WITHOUT_CALL", entry.position)
            return
        answer, call = self._open.pop(entry.tool_call.call_position)
        call.result, call.failed = self._content(entry), entry.tool_call.failed
        self._answer = None
        if answer is not self._turns[-1]:
            self.notes.add(REWRITTEN, "RESULT_MOVED", entry.position)
            if self.target.dialect.seals_bind_prefix:
                self._drop_thinking_after(answer)

    def _drop_thinking_after(self, answer: Answer) -> None:
        """Drops the thinking that follows `answer`, because it was signed when the call had no such result."""
        for turn in reversed(self._turns):
            if turn is answer:
                return
            if isinstance(turn, Answer):
                for output in turn.outputs:
                    if isinstance(output, Thinking):
                        self.notes.add(LEFT_OUT, "THINKING_STALE", output.position)
                turn.outputs = [output for output in turn.outputs if not isinstance(output, Thinking)]

    def _drop_trailing_thinking(self, answer: Answer) -> bool:
        """Drops thinking at the end of an answer, which providers reject. Returns whether any output remains."""
        while answer.outputs and isinstance(answer.outputs[-1], Thinking):
            self.notes.add(LEFT_OUT, "THINKING_UNFINISHED", answer.outputs.pop().position)
        return bool(answer.outputs)

    def _item_id(self, entry: Entry) -> str:
        return entry.provenance.item_id if self.target.is_author_of(entry) else ""

    def _content(self, entry: Entry) -> Content:
        content: list[str | Media] = []
        sizes = [len((part.text or part.json).encode()) for part in entry.parts]
        max_bytes = fair_share(sizes, self.limits.for_text_of(entry))
        for part in entry.parts:
            text = part.text or part.json
            if text.strip():
                data = text.encode()
                if len(data) > max_bytes:
                    text = data[: boundary(data, max_bytes)].decode() + CUT_NOTE
                    self.notes.add(CUT, "TOO_LARGE", entry.position)
                content.append(text)
            elif part.HasField("media") or part.reference.kind == entry_pb2.CONTENT_KIND_MEDIA:
                content += self._media(entry, part)
        return content

    def _media(self, entry: Entry, part: Part) -> list[Media]:
        may_hold_media = entry.kind in (entry_pb2.ENTRY_KIND_USER, entry_pb2.ENTRY_KIND_TOOL_RESULT)
        if part.HasField("reference") or part.media.ByteSize() > self.limits.text_bytes:
            self.notes.add(LEFT_OUT, "TOO_LARGE", entry.position)
        elif may_hold_media and (media := _loadable(part.media)) and self.target.dialect.takes(media):
            return [media]
        else:
            self.notes.add(LEFT_OUT, "MEDIA_UNSUPPORTED", entry.position)
        return []


def _loadable(media: Media) -> Media | None:
    """Returns media as bytes or an HTTP URL, which every provider can load, or None if it is neither."""
    if media.url.startswith("data:") and (inline := media_from_url(media.url)):
        media = Media(media_type=inline.media_type, file_name=media.file_name, data=inline.data)
    return media if media.data or media.url.lower().startswith(("http://", "https://")) else None
