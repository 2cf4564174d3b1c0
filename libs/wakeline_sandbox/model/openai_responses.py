"""The stand-in model's OpenAI Responses API: validates requests as OpenAI would, and builds responses."""

import secrets
import time
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Discriminator, Field, Tag

from wakeline_sandbox.model import reasoning_signatures, token_usage
from wakeline_sandbox.model.conversation_types import Conversation, Event, ModelTurn, Reply, ToolUse, UserText
from wakeline_sandbox.model.provider_api_base import ApiError, Json, ModelRequest, Strict, ToolName, named_event, pieces
from wakeline_sandbox.model.reasoning_signatures import Verifier
from wakeline_sandbox.model.token_usage import Usage

_AS_ITEMS = BeforeValidator(lambda given: [{"role": "user", "content": given}] if isinstance(given, str) else given)
_CallId = Annotated[str, Field(min_length=1, max_length=64)]
_Event = tuple[str, Json]


class _Part(Strict):
    type: Literal["input_text", "input_image", "input_file", "output_text", "refusal"]
    text: str = ""


class _Message(Strict):
    id: str | None = Field(None, pattern=r"^msg_")
    role: Literal["system", "developer", "user", "assistant"]
    content: str | list[_Part]
    phase: str | None = None


class _Reasoning(Strict):
    id: str | None = Field(None, pattern=r"^rs_")
    summary: list[dict[str, str]]
    encrypted_content: str | None = None


class _Call(Strict):
    id: str | None = Field(None, pattern=r"^fc_")
    call_id: _CallId
    name: ToolName
    arguments: str


class _Output(Strict):
    id: str | None = None
    call_id: _CallId
    output: str | list[_Part]


def _type_of(item: object) -> str | None:
    if isinstance(item, dict):
        return str(item.get("type", "message"))
    return None


_Item = Annotated[
    Annotated[_Message, Tag("message")]
    | Annotated[_Reasoning, Tag("reasoning")]
    | Annotated[_Call, Tag("function_call")]
    | Annotated[_Output, Tag("function_call_output")],
    Discriminator(_type_of),
]


class _Tool(Strict):
    type: str
    name: ToolName | None = None
    description: str | None = None
    parameters: dict[str, Any] | None = None


class ResponsesRequest(ModelRequest):
    input: Annotated[list[_Item], Field(min_length=1), _AS_ITEMS]
    instructions: str | None = None
    tools: list[_Tool] | None = None
    tool_choice: str | dict[str, Any] | None = None
    max_output_tokens: int | None = Field(None, ge=16)
    previous_response_id: str | None = None

    def conversation(self, verifier: Verifier) -> Conversation:
        if self.previous_response_id:
            problem = "The previous response was not found, because the stand-in stores none."
            raise ApiError(problem, "previous_response_id", code="previous_response_not_found")
        if any(tool.type == "function" and not tool.name for tool in self.tools or []):
            raise ApiError("A function tool needs a 'name' of its own, not one under 'function'.", "tools")
        self._check_reasoning(verifier)
        tools = [tool.name for tool in self.tools or [] if tool.name and tool.type == "function"]
        return Conversation(tools, self._events(), self.tool_choice == "none", self.instructions or "")

    def usage(self, reply: Reply) -> token_usage.Usage:
        prompt = [(False, len(self.instructions or "")), *((False, tool.size()) for tool in self.tools or [])]
        prompt += [(_is_from_model(item), item.size()) for item in self.input]
        return token_usage.simulate(prompt, reply, caches=True, bills_writes=False)

    def _events(self) -> list[Event]:
        events: list[Event] = []
        unanswered: dict[str, _Call] = {}
        called: set[str] = set()
        for index, item in enumerate(self.input):
            param = f"input[{index}]"
            if _is_from_model(item) and events[-1:] != [ModelTurn()]:
                events.append(ModelTurn())
            if isinstance(item, _Call):
                if item.call_id in called:
                    raise ApiError(f"Two function calls have the call_id {item.call_id}.", param)
                called.add(item.call_id)
                unanswered[item.call_id] = item
            elif isinstance(item, _Output):
                if not (call := unanswered.pop(item.call_id, None)):
                    raise ApiError(f"No tool call found for function call output with call_id {item.call_id}.", param)
                events.append(ToolUse(call.name, call.arguments, _text(item.output, param, from_model=False)))
            elif isinstance(item, _Message):
                text = _text(item.content, param, from_model=item.role == "assistant")
                if item.role == "user":
                    events.append(UserText(text))
        if unanswered:
            raise ApiError(f"No tool output found for function call {next(iter(unanswered))}.", "input")
        return events

    def _check_reasoning(self, verifier: Verifier) -> None:
        items, seen = self.input, set()
        for index, item in enumerate(items):
            param = f"input[{index}]"
            encrypted = item.encrypted_content if isinstance(item, _Reasoning) else None
            if encrypted and not verifier.accepts_encrypted_content(encrypted, self.model, item.id):
                problem = f"The encrypted content for item {item.id or param} could not be verified."
                raise ApiError(problem, param, code="invalid_encrypted_content")
            if item.id is None:
                continue
            if item.id in seen:
                raise ApiError(f"Duplicate item found with id {item.id}.", param)
            seen.add(item.id)
            if (reasoning := verifier.reasoning_of(item.id)) and reasoning not in seen:
                raise ApiError(f"Item {item.id} was provided without its required reasoning item {reasoning}.", param)
            if not isinstance(item, _Reasoning):
                continue
            if not item.encrypted_content:
                raise ApiError(f"Item {item.id} was not found. Items are not stored.", param, status=404)
            if not any(following.id and _is_from_model(following) for following in items[index + 1 : index + 2]):
                raise ApiError(f"Reasoning {item.id} was provided without its required following item.", param)


def _is_from_model(item: _Item) -> bool:
    return isinstance(item, _Reasoning | _Call) or (isinstance(item, _Message) and item.role == "assistant")


def _text(content: str | list[_Part], param: str, *, from_model: bool) -> str:
    if isinstance(content, str):
        return content
    if any(part.type.startswith("input_") == from_model for part in content):
        raise ApiError("An assistant's parts, and only those, are 'output_text' or 'refusal'.", param)
    return "\n".join(part.text for part in content if part.text)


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

    def body(self) -> Json:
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
            for name, content in _delta_events(item):
                yield name, {"output_index": index, "item_id": item["id"], **content}
            yield "output_item.done", {"output_index": index, "item": item}
        yield self._status, {"response": self.body()}


def _items(model: str, reply: Reply) -> list[Json]:
    answer = secrets.token_hex(12)
    items: list[Json] = []

    def add(prefix: str, **item: object) -> None:
        # `Verifier.reasoning_of` finds the reasoning item from this id.
        item_id = f"{prefix}_{answer}_{len(items)}" if reply.thinking else f"{prefix}_{secrets.token_hex(12)}"
        items.append({"id": item_id, "status": "completed", **item})

    if reply.thinking:
        summary = [{"type": "summary_text", "text": reply.thinking}]
        encrypted = reasoning_signatures.encrypted_content(model, f"rs_{answer}")
        items.append({"id": f"rs_{answer}", "type": "reasoning", "summary": summary, "encrypted_content": encrypted})
    if reply.text or not reply.calls:
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        phase = "commentary" if reply.calls else "final_answer"
        add("msg", type="message", role="assistant", content=content, phase=phase)
    for call in reply.calls:
        call_id = f"call_{secrets.token_hex(12)}"
        add("fc", type="function_call", call_id=call_id, name=call.name, arguments=call.arguments_text)
    return items


def _delta_events(item: Json) -> Iterator[_Event]:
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
