"""OpenAI's Chat Completions."""

import json
from collections.abc import Iterator

from wakeline._entries import media_to_url
from wakeline.history.v1.entry_pb2 import ChatFields, Media
from wakeline.history.v1.rendering_pb2 import RENDERING_CHANGE_REWRITTEN
from wakeline_session_history.domain.rendering.conversation import (
    Answer,
    Call,
    Conversation,
    Dialect,
    Json,
    Message,
    Notes,
    Speech,
    Thinking,
    is_image,
    media_in,
    text_in,
    text_or_parts,
)
from wakeline_session_history.domain.rendering.verbatim_json import Verbatim, json_object

# A stored provider field never replaces one of these.
_STANDARD_FIELDS = ("role", "content", "tool_calls", "id", "type", "function")


def _write(conversation: Conversation, notes: Notes) -> Json:
    messages: list[Json] = []
    for turn in conversation:
        if isinstance(turn, Message):
            messages.append({"role": turn.role, "content": text_or_parts(turn.content, _part)})
        else:
            messages += _answer(turn, notes)
    return {"messages": messages}


def _answer(answer: Answer, notes: Notes) -> Iterator[Json]:
    texts = [output.text for output in answer.outputs if isinstance(output, Speech)]
    yield from ({"role": "assistant", "content": text} for text in texts[:-1])
    message: Json = {"role": "assistant", "content": texts[-1] if texts else None}
    fields_of_calls: Iterator[str] = iter(())
    for output in answer.outputs:
        match output:
            case Thinking(seal=ChatFields() as fields):
                if fields.text_field and fields.text_field not in _STANDARD_FIELDS:
                    message[fields.text_field] = "".join(output.texts)
                message |= _provider_fields(fields.message)
                fields_of_calls = iter(fields.tool_calls)
            case Call():
                function = {"name": output.name, "arguments": output.arguments}
                made = {"id": output.call_id, "type": "function", "function": function}
                message.setdefault("tool_calls", []).append(made | _provider_fields(next(fields_of_calls, "")))
    yield message
    for call in answer.calls:
        yield {"role": "tool", "tool_call_id": call.call_id, "content": text_in(call.result)}
    # Only a user message may hold media, and none may come before the last tool message.
    for call in answer.calls:
        if media := media_in(call.result):
            notes.add(RENDERING_CHANGE_REWRITTEN, "MEDIA_MOVED", call.position)
            yield {"role": "user", "content": text_or_parts([f"From the result of {call.call_id}:", *media], _part)}


def _provider_fields(stored: str) -> Json:
    fields = (json_object(stored) or {}).items() if stored else ()
    return {
        name: Verbatim(json.dumps(value, ensure_ascii=False)) for name, value in fields if name not in _STANDARD_FIELDS
    }


def _part(piece: str | Media) -> Json:
    if isinstance(piece, str):
        return {"type": "text", "text": piece}
    if is_image(piece):
        return {"type": "image_url", "image_url": {"url": media_to_url(piece)}}
    return {"type": "file", "file": {"filename": piece.file_name or "document.pdf", "file_data": media_to_url(piece)}}


CHAT_COMPLETIONS = Dialect(
    seal_forms=("chat_fields",),
    seals_bind_prefix=False,
    takes_document_urls=False,
    write=_write,
    needs_calls_intact=True,
)
