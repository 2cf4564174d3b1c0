"""Reads the role and content of a chat message, in the JSON format of any model provider or tracing convention."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple, NoReturn

_MAX_DEPTH = 8
_CALLS = {"tool_call", "tool-call", "tool_use", "function_call", "function"}
_RESULTS = {"tool_call_response", "tool-result", "tool_result", "function_call_output"}
_CALL_IDS = ("call_id", "tool_call_id", "tool_use_id", "toolCallId", "toolUseId", "id")
_TEXTS = {"text", "input_text", "output_text", "message", None}
_THOUGHTS = {"thinking", "reasoning"}
# Gemini, Bedrock and Haystack give a part no type. Its one key says what it is.
_KEYED = {
    **dict.fromkeys(("function_call", "functionCall", "toolUse", "tool_call"), "tool_call"),
    **dict.fromkeys(("function_response", "functionResponse", "toolResult", "tool_call_result"), "tool_result"),
}


class Piece(NamedTuple):
    kind: Literal["text", "thinking", "tool call", "tool result", "other"]
    text: str
    # The name of the tool, for a tool call or result.
    name: str = ""
    # The id that pairs a tool call with its result, if the message has one.
    call_id: str = ""


def role_of(message: object) -> str:
    role = as_text(_first(message, "role", "_role", "type") or "message") if isinstance(message, Mapping) else "user"
    return "assistant" if role == "model" else role  # Gemini calls the assistant "model".


def pieces_of(message: object) -> list[Piece]:
    """Splits a message into texts, thinking, tool calls and tool results. Anything else becomes a piece of JSON."""
    return list(_pieces(message, _MAX_DEPTH))


def text_of(messages: list[Any]) -> str:
    return "\n".join(piece.text for message in messages for piece in pieces_of(message) if piece.kind == "text")


def as_text(value: object) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    try:
        return json.dumps(value, ensure_ascii=False)
    except RecursionError:  # The parser accepts slightly deeper nesting than the serializer.
        return "…"


def parsed(value: object) -> Any:
    """Parses a string as JSON. Returns any other value, and a string that is not valid JSON, unchanged."""
    try:
        return json.loads(value, parse_constant=_not_json) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return value


def _not_json(constant: str) -> NoReturn:
    raise ValueError(constant)


def _pieces(value: object, depth: int) -> Iterator[Piece]:
    if isinstance(value, list) and depth:
        for item in value:
            yield from _pieces(item, depth - 1)
    elif isinstance(value, Mapping) and depth:
        yield from _of_object(value, depth - 1)
    elif value not in (None, ""):
        yield Piece("text" if isinstance(value, str) else "other", as_text(value))


def _of_object(value: Mapping[str, Any], depth: int) -> Iterator[Piece]:
    kind = as_text(_first(value, "type", "block_type")) or ("thinking" if value.get("thought") is True else None)
    inner = _first(value, "parts", "contents", "content", "_content", "blocks", "text", "thinking")
    if kind is None and inner is None and "role" not in value:
        keyed = ((name, value[key]) for key, name in _KEYED.items() if isinstance(value.get(key), Mapping))
        kind, value = next(keyed, (kind, value))
    if kind in _CALLS or (kind is None and "role" not in value and value.keys() & {"function", "arguments"}):
        call = value["function"] if isinstance(value.get("function"), Mapping) else value
        arguments = _first(call, "arguments", "input", "args", "tool_kwargs")
        name = _first(call, "name", "toolName", "tool_name")
        yield Piece("tool call", as_text(arguments), as_text(name), as_text(_first(value, *_CALL_IDS)))
    elif kind in _RESULTS:
        result = _first(value, "response", "result", "output", "content")
        name = _first(value, "name", "toolName")
        yield Piece("tool result", as_text(result), as_text(name), as_text(_first(value, *_CALL_IDS)))
    elif kind in _THOUGHTS and inner:
        yield Piece("thinking", as_text(inner))
    elif kind in _TEXTS and (inner is not None or "role" in value):
        yield from _pieces(inner, depth)
        yield from _pieces(value.get("tool_calls"), depth)
    else:
        yield Piece("other", as_text(value))


def _first(value: Mapping[str, Any], *keys: str) -> Any:
    return next((value[key] for key in keys if value.get(key) is not None), None)
