"""Truncates the texts in execution events, and removes them when the session is deleted."""

import copy
from collections.abc import Iterable

from wakeline._ids_and_utf8 import cut
from wakeline.history.v1.entry_pb2 import Entry
from wakeline.runtime.v1.execution_pb2 import ExecutionEvent, Input

# Events and trajectory steps hold this much of each text. The session has all of it.
MAX_TEXT_BYTES = 4096

_USERS_TEXT = frozenset({"prompt", "text", "arguments", "result", "title", "answer", "message", "stderr_tail"})
# The field that is truncated in each kind of event. Each has a `FIELD_truncated` flag in the proto.
_TRUNCATED_FIELDS = {
    "input_queued": "prompt",
    "turn_started": "prompt",
    "tool_call_started": "arguments",
    "tool_call_ended": "result",
    "permission_requested": "arguments",
    "turn_ended": "answer",
}
_LONGEST_CHARACTER_BYTES = 4


def truncate(text: str) -> tuple[str, bool]:
    """Returns the start of the text that fits in an event, and whether anything was removed."""
    kept = cut(text, MAX_TEXT_BYTES)
    return kept, len(kept) < len(text)


def fills_limit(text: str) -> bool:
    """Guesses whether a text from release 0.1.0, which stored no flags, was truncated: no character more would fit."""
    return len(text.encode()) > MAX_TEXT_BYTES - _LONGEST_CHARACTER_BYTES


def truncate_event(event: ExecutionEvent) -> None:
    """Truncates a new event's text and sets its `_truncated` flag. The call is idempotent."""
    if field := _unflagged_field(event):
        content = getattr(event, event.WhichOneof("event") or "")
        kept, is_truncated = truncate(getattr(content, field))
        setattr(content, field, kept)
        setattr(content, f"{field}_truncated", is_truncated)


def add_missing_flag(stored: ExecutionEvent) -> None:
    if field := _unflagged_field(stored):
        content = getattr(stored, stored.WhichOneof("event") or "")
        setattr(content, f"{field}_truncated", fills_limit(getattr(content, field)))


def _unflagged_field(event: ExecutionEvent) -> str | None:
    kind = event.WhichOneof("event") or ""
    field = _TRUNCATED_FIELDS.get(kind)
    return field if field and not getattr(event, kind).HasField(f"{field}_truncated") else None


def prompt_of(message: Entry) -> str:
    """Returns the prompt of an input entry. Any parts after it are attachments."""
    return "".join(part.text for part in message.parts[prompt_index(message) :][:1])


def prompt_index(message: Entry) -> int:
    """Returns the index of the prompt among an input's parts: the first, or the one after a briefing's plan."""
    return next((index + 1 for index, part in enumerate(message.parts) if part.envelope), 0)


def input_preview(message: Entry, attachment_names: Iterable[str] = ()) -> Input:
    prompt, is_truncated = truncate(prompt_of(message))
    return Input(
        run_id=message.turn_id,
        input_id=message.input_id,
        prompt=prompt,
        prompt_truncated=is_truncated,
        sent_by=message.written_by,
        attachment_names=attachment_names,
    )


def without_text(event: ExecutionEvent) -> ExecutionEvent:
    outline = copy.copy(event)
    holders = [getattr(outline, outline.WhichOneof("event") or "")]
    while holders:
        holder = holders.pop()
        for field, value in holder.ListFields():
            if field.message_type:
                holders.append(value)
            elif field.name == "attachment_names" or (isinstance(value, str) and field.name in _USERS_TEXT):
                holder.ClearField(field.name)
    return outline
