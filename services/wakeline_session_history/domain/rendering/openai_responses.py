"""OpenAI's Responses, for a request with `store` set to false."""

import itertools
import re
from collections.abc import Iterator

from wakeline._entries import media_to_url
from wakeline.history.v1.entry_pb2 import Media
from wakeline.history.v1.rendering_pb2 import RENDERING_CHANGE_LEFT_OUT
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
    text_or_parts,
)

_ITEM_IDS = {
    Thinking: re.compile(r"rs_[A-Za-z0-9_-]{1,61}"),
    Speech: re.compile(r"msg_[A-Za-z0-9_-]{1,60}"),
    Call: re.compile(r"fc_[A-Za-z0-9_-]{1,61}"),
}


def _write(conversation: Conversation, notes: Notes) -> Json:
    items: list[Json] = []
    used_ids: set[str] = set()
    for turn in conversation:
        if isinstance(turn, Message):
            items.append({"type": "message", "role": turn.role, "content": text_or_parts(turn.content, _part)})
        else:
            items += _answer(turn, used_ids, notes)
    return {"input": items}


def _answer(answer: Answer, used_ids: set[str], notes: Notes) -> Iterator[Json]:
    """Reasoning and the ids of the items around it need each other, so they go together or not at all."""
    # What comes before the first reasoning may need an earlier one, which is not in this answer.
    reasoned = list(itertools.dropwhile(lambda output: not isinstance(output, Thinking), answer.outputs))
    ids = {output.item_id for output in reasoned if _ITEM_IDS[type(output)].fullmatch(output.item_id)} - used_ids
    if linked := answer.is_whole and len(ids) == len(reasoned):
        used_ids |= ids
    for index, output in enumerate(answer.outputs):
        if linked and index >= len(answer.outputs) - len(reasoned):
            yield {**_item(output), "id": output.item_id}
        elif isinstance(output, Thinking):
            notes.add(RENDERING_CHANGE_LEFT_OUT, "THINKING_UNLINKED", output.position)
        else:
            if output.item_id:
                notes.add(RENDERING_CHANGE_LEFT_OUT, "ITEM_ID", output.position)
            yield _item(output)
    for call in answer.calls:
        yield {"type": "function_call_output", "call_id": call.call_id, "output": text_or_parts(call.result, _part)}


def _item(output: Thinking | Speech | Call) -> Json:
    match output:
        case Thinking():
            summary = [{"type": "summary_text", "text": text} for text in output.texts]
            return {"type": "reasoning", "summary": summary, "encrypted_content": output.seal}
        case Speech():
            content = [{"type": "output_text", "text": output.text, "annotations": []}]
            phase = {"phase": output.phase} if output.phase else {}
            return {"type": "message", "role": "assistant", "status": "completed", "content": content, **phase}
    return {"type": "function_call", "call_id": output.call_id, "name": output.name, "arguments": output.arguments}


def _part(piece: str | Media) -> Json:
    if isinstance(piece, str):
        return {"type": "input_text", "text": piece}
    if is_image(piece):
        return {"type": "input_image", "image_url": media_to_url(piece), "detail": "auto"}
    if piece.url:
        return {"type": "input_file", "file_url": piece.url}
    return {"type": "input_file", "filename": piece.file_name or "document.pdf", "file_data": media_to_url(piece)}


RESPONSES = Dialect(seal_forms=("encrypted_content",), seals_bind_prefix=False, takes_document_urls=True, write=_write)
