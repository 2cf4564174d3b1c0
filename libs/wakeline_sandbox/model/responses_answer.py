"""Answers in OpenAI's Responses format."""

import secrets
import time
from collections.abc import Iterator

from wakeline_sandbox.model import reasoning_signatures
from wakeline_sandbox.model.answer import Json, named_event, pieces
from wakeline_sandbox.model.conversation import Reply
from wakeline_sandbox.model.openai_responses import ResponsesRequest
from wakeline_sandbox.model.token_usage import Usage

_Event = tuple[str, Json]


class ResponsesAnswer:
    def __init__(self, request: ResponsesRequest, reply: Reply, usage: Usage) -> None:
        self._status = "incomplete" if reply.is_cut_off else "completed"
        self._items = _items(request.model, reply)
        self._items[-1]["status"] = self._status
        self._envelope = {
            "id": f"resp_{secrets.token_hex(12)}",
            "object": "response",
            "created_at": int(time.time()),
            "model": request.model,
            "parallel_tool_calls": True,
            "tool_choice": request.tool_choice or "auto",
            "tools": [],
            "error": None,
        }
        self._usage = {
            "input_tokens": usage.input,
            "input_tokens_details": {"cached_tokens": usage.cached, "cache_write_tokens": usage.cache_write},
            "output_tokens": usage.output,
            "output_tokens_details": {"reasoning_tokens": usage.reasoning},
            "total_tokens": usage.input + usage.output,
        }

    def whole(self) -> Json:
        return {
            **self._envelope,
            "status": self._status,
            "incomplete_details": {"reason": "max_output_tokens"} if self._status == "incomplete" else None,
            "output": self._items,
            "usage": self._usage,
        }

    def events(self) -> Iterator[str]:
        for number, (name, content) in enumerate(self._events()):
            yield named_event(f"response.{name}", sequence_number=number, **content)

    def _events(self) -> Iterator[_Event]:
        yield "created", {"response": {**self._envelope, "status": "in_progress", "output": []}}
        for index, item in enumerate(self._items):
            unwritten = {name: type(item[name])() for name in ("summary", "content", "arguments") if name in item}
            begun = {name: value for name, value in item.items() if name != "encrypted_content"}
            yield "output_item.added", {"output_index": index, "item": begun | unwritten | {"status": "in_progress"}}
            for name, content in _writing(item):
                yield name, {"output_index": index, "item_id": item["id"], **content}
            yield "output_item.done", {"output_index": index, "item": item}
        yield self._status, {"response": self.whole()}


def _items(model: str, reply: Reply) -> list[Json]:
    answer = secrets.token_hex(12)
    items: list[Json] = []

    def add(prefix: str, **item: object) -> None:
        # `seals.Verifier` reads from the id which reasoning the item needs.
        item_id = f"{prefix}_{answer}_{len(items)}" if reply.thinking else f"{prefix}_{secrets.token_hex(12)}"
        items.append({"id": item_id, "status": "completed", **item})

    if reply.thinking:
        summary = [{"type": "summary_text", "text": reply.thinking}]
        sealed = reasoning_signatures.encrypted_content(model, f"rs_{answer}")
        items.append({"id": f"rs_{answer}", "type": "reasoning", "summary": summary, "encrypted_content": sealed})
    if reply.text or not reply.calls:
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        phase = "commentary" if reply.calls else "final_answer"
        add("msg", type="message", role="assistant", content=content, phase=phase)
    for call in reply.calls:
        call_id = f"call_{secrets.token_hex(12)}"
        add("fc", type="function_call", call_id=call_id, name=call.name, arguments=call.written)
    return items


def _writing(item: Json) -> Iterator[_Event]:
    if item["type"] == "function_call":
        yield from (("function_call_arguments.delta", {"delta": piece}) for piece in pieces(item["arguments"]))
        yield "function_call_arguments.done", {"name": item["name"], "arguments": item["arguments"]}
        return
    place: Json
    if item["type"] == "reasoning":
        [part], place = item["summary"], {"summary_index": 0}
        part_event, text_event = "reasoning_summary_part", "reasoning_summary_text"
    else:
        [part], place = item["content"], {"content_index": 0, "logprobs": []}
        part_event, text_event = "content_part", "output_text"
    yield f"{part_event}.added", {**place, "part": {**part, "text": ""}}
    yield from ((f"{text_event}.delta", {**place, "delta": piece}) for piece in pieces(part["text"]))
    yield f"{text_event}.done", {**place, "text": part["text"]}
    yield f"{part_event}.done", {**place, "part": part}
