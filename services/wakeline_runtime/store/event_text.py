"""The texts in an execution's events: how they are cut, and what is left once the session is deleted."""

import copy
from collections.abc import Iterable

from wakeline._text import cut
from wakeline.history.v1.entry_pb2 import Entry
from wakeline.runtime.v1.execution_pb2 import ExecutionEvent, Input

# Events and trajectory steps hold this much of each text. The session has all of it.
MAX_TEXT_BYTES = 4096

_USERS_TEXT = frozenset({"prompt", "text", "arguments", "result", "title", "answer", "message", "stderr_tail"})
# By kind of event, the field that is cut. Beside each, the proto has the flag `FIELD_truncated`.
_CUT_FIELDS = {
    "input_queued": "prompt",
    "turn_started": "prompt",
    "tool_call_started": "arguments",
    "tool_call_ended": "result",
    "permission_requested": "arguments",
    "turn_ended": "answer",
}
_LONGEST_CHARACTER_BYTES = 4


def truncate(text: str) -> tuple[str, bool]:
    """The text's beginning, and whether there is more."""
    kept = cut(text, MAX_TEXT_BYTES)
    return kept, len(kept) < len(text)


def fills_limit(text: str) -> bool:
    """Release 0.1.0 stored no flags. A text of its that leaves no room for another character counts as cut."""
    return len(text.encode()) > MAX_TEXT_BYTES - _LONGEST_CHARACTER_BYTES


def cut_text(event: ExecutionEvent) -> None:
    """Cuts a new event's text and sets its flag. Doing so again changes nothing."""
    if field := _unflagged_field(event):
        content = getattr(event, event.WhichOneof("event") or "")
        kept, is_cut = truncate(getattr(content, field))
        setattr(content, field, kept)
        setattr(content, f"{field}_truncated", is_cut)


def add_missing_flag(stored: ExecutionEvent) -> None:
    if field := _unflagged_field(stored):
        content = getattr(stored, stored.WhichOneof("event") or "")
        setattr(content, f"{field}_truncated", fills_limit(getattr(content, field)))


def _unflagged_field(event: ExecutionEvent) -> str | None:
    kind = event.WhichOneof("event") or ""
    field = _CUT_FIELDS.get(kind)
    return field if field and not getattr(event, kind).HasField(f"{field}_truncated") else None


def prompt_of(message: Entry) -> str:
    """Any further parts are attachments."""
    return message.parts[0].text if message.parts else ""


def input_preview(message: Entry, attachment_names: Iterable[str] = ()) -> Input:
    prompt, is_cut = truncate(prompt_of(message))
    return Input(
        run_id=message.turn_id,
        input_id=message.input_id,
        prompt=prompt,
        prompt_truncated=is_cut,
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
