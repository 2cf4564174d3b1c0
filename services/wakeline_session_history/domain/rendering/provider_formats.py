"""Writes a normalized conversation as JSON for Chat Completions, Responses or Anthropic Messages."""

import base64
import itertools
import json
import re
from collections.abc import Iterator

from wakeline._entry_text_and_media import media_to_url
from wakeline.history.v1.entry_pb2 import ChatFields, Media
from wakeline.history.v1.rendering_pb2 import (
    RENDERING_CHANGE_ADDED,
    RENDERING_CHANGE_LEFT_OUT,
    RENDERING_CHANGE_REWRITTEN,
)
from wakeline_session_history.domain.rendering.conversation import (
    CONTINUE,
    Answer,
    Call,
    Content,
    Dialect,
    Json,
    Message,
    Notes,
    TextOutput,
    Thinking,
    Writer,
    is_image,
    media_in,
    text_in,
    text_or_parts,
)
from wakeline_session_history.domain.rendering.verbatim_json import Verbatim, json_object

# A stored provider field may never overwrite these Chat Completions fields.
_STANDARD_FIELDS = ("role", "content", "tool_calls", "id", "type", "function")


class _ChatWriter(Writer):
    def __init__(self, notes: Notes) -> None:
        super().__init__(notes)
        self._messages: list[Json] = []

    def _add(self, turn: Message | Answer) -> None:
        if isinstance(turn, Message):
            self._messages.append({"role": turn.role, "content": text_or_parts(turn.content, _chat_part)})
        else:
            self._messages += _chat_answer(turn, self._notes)

    def _finish(self, notes: Notes) -> Json:
        return {"messages": self._messages}


def _chat_answer(answer: Answer, notes: Notes) -> Iterator[Json]:
    texts = [output.text for output in answer.outputs if isinstance(output, TextOutput)]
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
            yield {
                "role": "user",
                "content": text_or_parts([f"From the result of {call.call_id}:", *media], _chat_part),
            }


def _provider_fields(stored: str) -> Json:
    fields = (json_object(stored) or {}).items() if stored else ()
    return {
        name: Verbatim(json.dumps(value, ensure_ascii=False)) for name, value in fields if name not in _STANDARD_FIELDS
    }


def _chat_part(piece: str | Media) -> Json:
    if isinstance(piece, str):
        return {"type": "text", "text": piece}
    if is_image(piece):
        return {"type": "image_url", "image_url": {"url": media_to_url(piece)}}
    return {"type": "file", "file": {"filename": piece.file_name or "document.pdf", "file_data": media_to_url(piece)}}


CHAT_COMPLETIONS = Dialect(
    seal_forms=("chat_fields",),
    seals_bind_prefix=False,
    takes_document_urls=False,
    writer=_ChatWriter,
    needs_calls_intact=True,
)


_ITEM_IDS = {
    Thinking: re.compile(r"rs_[A-Za-z0-9_-]{1,61}"),
    TextOutput: re.compile(r"msg_[A-Za-z0-9_-]{1,60}"),
    Call: re.compile(r"fc_[A-Za-z0-9_-]{1,61}"),
}


class _ResponsesWriter(Writer):
    def __init__(self, notes: Notes) -> None:
        super().__init__(notes)
        self._items: list[Json] = []
        self._used_ids: set[str] = set()

    def _add(self, turn: Message | Answer) -> None:
        if isinstance(turn, Message):
            content = text_or_parts(turn.content, _input_part)
            self._items.append({"type": "message", "role": turn.role, "content": content})
        else:
            self._items += _responses_answer(turn, self._used_ids, self._notes)

    def _finish(self, notes: Notes) -> Json:
        return {"input": self._items}


def _responses_answer(answer: Answer, used_ids: set[str], notes: Notes) -> Iterator[Json]:
    """Yields an answer's Responses items. Reasoning and its neighbours' ids need each other, so both or neither go."""
    # What comes before the first reasoning may need an earlier one, which is not in this answer.
    reasoned = list(itertools.dropwhile(lambda output: not isinstance(output, Thinking), answer.outputs))
    ids = {output.item_id for output in reasoned if _ITEM_IDS[type(output)].fullmatch(output.item_id)} - used_ids
    if linked := answer.is_whole and len(ids) == len(reasoned):
        used_ids |= ids
    for index, output in enumerate(answer.outputs):
        if linked and index >= len(answer.outputs) - len(reasoned):
            yield {**_input_item(output), "id": output.item_id}
        elif isinstance(output, Thinking):
            notes.add(RENDERING_CHANGE_LEFT_OUT, "THINKING_UNLINKED", output.position)
        else:
            if output.item_id:
                notes.add(RENDERING_CHANGE_LEFT_OUT, "ITEM_ID", output.position)
            yield _input_item(output)
    for call in answer.calls:
        yield {
            "type": "function_call_output",
            "call_id": call.call_id,
            "output": text_or_parts(call.result, _input_part),
        }


def _input_item(output: Thinking | TextOutput | Call) -> Json:
    match output:
        case Thinking():
            summary = [{"type": "summary_text", "text": text} for text in output.texts]
            return {"type": "reasoning", "summary": summary, "encrypted_content": output.seal}
        case TextOutput():
            content = [{"type": "output_text", "text": output.text, "annotations": []}]
            phase = {"phase": output.phase} if output.phase else {}
            return {"type": "message", "role": "assistant", "status": "completed", "content": content, **phase}
    return {"type": "function_call", "call_id": output.call_id, "name": output.name, "arguments": output.arguments}


def _input_part(piece: str | Media) -> Json:
    if isinstance(piece, str):
        return {"type": "input_text", "text": piece}
    if is_image(piece):
        return {"type": "input_image", "image_url": media_to_url(piece), "detail": "auto"}
    if piece.url:
        return {"type": "input_file", "file_url": piece.url}
    return {"type": "input_file", "filename": piece.file_name or "document.pdf", "file_data": media_to_url(piece)}


RESPONSES = Dialect(
    seal_forms=("encrypted_content",), seals_bind_prefix=False, takes_document_urls=True, writer=_ResponsesWriter
)


class _AnthropicWriter(Writer):
    def __init__(self, notes: Notes) -> None:
        super().__init__(notes)
        self._system: list[Json] = []
        self._messages: list[Json] = []

    def _add(self, turn: Message | Answer) -> None:
        if isinstance(turn, Answer):
            if not self._messages:
                self._notes.add(RENDERING_CHANGE_ADDED, "USER_MUST_BEGIN")
                # Use the same words as for an empty conversation, because this answer's thinking signature covers them.
                self._add_blocks("user", _anthropic_blocks(CONTINUE.content))
            self._add_blocks("assistant", list(map(_anthropic_output, turn.outputs)))
            self._add_blocks("user", list(map(_anthropic_result, turn.calls)))
        elif turn.role == "system" and not self._messages:
            self._system += _anthropic_blocks(turn.content)
        else:
            # A later instruction stays where it was given. In `system`, it would break every signature before it.
            self._add_blocks("user", _anthropic_blocks(turn.content))

    def _add_blocks(self, role: str, blocks: list[Json]) -> None:
        if self._messages and self._messages[-1]["role"] == role:
            self._messages[-1]["content"] += blocks
        elif blocks:
            self._messages.append({"role": role, "content": blocks})

    def _finish(self, notes: Notes) -> Json:
        messages = self._messages
        if messages[-1]["role"] == "assistant":
            notes.add(RENDERING_CHANGE_ADDED, "USER_MUST_END")
            messages = [*messages, {"role": "user", "content": _anthropic_blocks(CONTINUE.content)}]
        return {**({"system": self._system} if self._system else {}), "messages": messages}


def _anthropic_output(output: Thinking | TextOutput | Call) -> Json:
    match output:
        case Thinking(seal_form="signature"):
            return {"type": "thinking", "thinking": "".join(output.texts), "signature": output.seal}
        case Thinking():
            return {"type": "redacted_thinking", "data": output.seal}
        case TextOutput():
            return _anthropic_block(output.text)
    return {"type": "tool_use", "id": output.call_id, "name": output.name, "input": Verbatim(output.arguments)}


def _anthropic_result(call: Call) -> Json:
    content = _anthropic_blocks(call.result or ["(no output)"])
    return {"type": "tool_result", "tool_use_id": call.call_id, "content": content, "is_error": call.failed}


def _anthropic_blocks(content: Content) -> list[Json]:
    return list(map(_anthropic_block, content))


def _anthropic_block(piece: str | Media) -> Json:
    if isinstance(piece, str):
        return {"type": "text", "text": piece}
    source = {"type": "url", "url": piece.url}
    if not piece.url:
        source = {"type": "base64", "media_type": piece.media_type, "data": base64.b64encode(piece.data).decode()}
    return {"type": "image" if is_image(piece) else "document", "source": source}


ANTHROPIC_MESSAGES = Dialect(
    seal_forms=("signature", "redacted_data"), seals_bind_prefix=True, takes_document_urls=True, writer=_AnthropicWriter
)
