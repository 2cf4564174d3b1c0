"""Anthropic's Messages."""

import base64

from wakeline.history.v1.entry_pb2 import Media
from wakeline.history.v1.rendering_pb2 import RENDERING_CHANGE_ADDED
from wakeline_session_history.domain.rendering.conversation import (
    CONTINUE,
    Answer,
    Call,
    Content,
    Conversation,
    Dialect,
    Json,
    Notes,
    Speech,
    Thinking,
    is_image,
)
from wakeline_session_history.domain.rendering.verbatim_json import Verbatim


def _write(conversation: Conversation, notes: Notes) -> Json:
    system: list[Json] = []
    messages: list[Json] = []

    def add(role: str, blocks: list[Json]) -> None:
        if messages and messages[-1]["role"] == role:
            messages[-1]["content"] += blocks
        elif blocks:
            messages.append({"role": role, "content": blocks})

    for turn in conversation:
        if isinstance(turn, Answer):
            if not messages:
                notes.add(RENDERING_CHANGE_ADDED, "USER_MUST_BEGIN")
                # The same words as when there was nothing to answer, because this answer's thinking signed them.
                add("user", _blocks(CONTINUE.content))
            add("assistant", list(map(_output, turn.outputs)))
            add("user", list(map(_result, turn.calls)))
        elif turn.role == "system" and not messages:
            system += _blocks(turn.content)
        else:
            # A later instruction stays where it was given. In `system`, it would break every signature before it.
            add("user", _blocks(turn.content))
    if messages[-1]["role"] == "assistant":
        notes.add(RENDERING_CHANGE_ADDED, "USER_MUST_END")
        add("user", _blocks(CONTINUE.content))
    return {**({"system": system} if system else {}), "messages": messages}


def _output(output: Thinking | Speech | Call) -> Json:
    match output:
        case Thinking(seal_form="signature"):
            return {"type": "thinking", "thinking": "".join(output.texts), "signature": output.seal}
        case Thinking():
            return {"type": "redacted_thinking", "data": output.seal}
        case Speech():
            return _block(output.text)
    return {"type": "tool_use", "id": output.call_id, "name": output.name, "input": Verbatim(output.arguments)}


def _result(call: Call) -> Json:
    content = _blocks(call.result or ["(no output)"])
    return {"type": "tool_result", "tool_use_id": call.call_id, "content": content, "is_error": call.failed}


def _blocks(content: Content) -> list[Json]:
    return list(map(_block, content))


def _block(piece: str | Media) -> Json:
    if isinstance(piece, str):
        return {"type": "text", "text": piece}
    source = {"type": "url", "url": piece.url}
    if not piece.url:
        source = {"type": "base64", "media_type": piece.media_type, "data": base64.b64encode(piece.data).decode()}
    return {"type": "image" if is_image(piece) else "document", "source": source}


ANTHROPIC_MESSAGES = Dialect(
    seal_forms=("signature", "redacted_data"), seals_bind_prefix=True, takes_document_urls=True, write=_write
)
