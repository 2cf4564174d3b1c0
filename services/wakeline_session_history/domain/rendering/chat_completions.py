"""OpenAI's Chat Completions."""

from collections.abc import Iterator

from wakeline.history.media import as_url
from wakeline.history.v1.entry_pb2 import Media
from wakeline.history.v1.rendering_pb2 import RENDERING_CHANGE_REWRITTEN
from wakeline_session_history.domain.rendering.conversation import (
    Answer,
    Conversation,
    Dialect,
    Json,
    Message,
    Notes,
    Speech,
    is_image,
    media_in,
    text_in,
    text_or_parts,
)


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
    calls = [
        {"id": call.call_id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
        for call in answer.calls
    ]
    yield {"role": "assistant", "content": texts[-1] if texts else None, **({"tool_calls": calls} if calls else {})}
    for call in answer.calls:
        yield {"role": "tool", "tool_call_id": call.call_id, "content": text_in(call.result)}
    # Only a user message may hold media, and none may come before the last tool message.
    for call in answer.calls:
        if media := media_in(call.result):
            notes.add(RENDERING_CHANGE_REWRITTEN, "MEDIA_MOVED", call.position)
            yield {"role": "user", "content": text_or_parts([f"From the result of {call.call_id}:", *media], _part)}


def _part(piece: str | Media) -> Json:
    if isinstance(piece, str):
        return {"type": "text", "text": piece}
    if is_image(piece):
        return {"type": "image_url", "image_url": {"url": as_url(piece)}}
    return {"type": "file", "file": {"filename": piece.file_name or "document.pdf", "file_data": as_url(piece)}}


CHAT_COMPLETIONS = Dialect(seal_forms=(), seals_bind_prefix=False, takes_document_urls=False, write=_write)
