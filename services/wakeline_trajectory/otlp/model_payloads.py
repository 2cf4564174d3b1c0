"""Extracts messages and usage from the JSON of a model's request and response, in any provider's shape."""

import re
from collections.abc import Iterator
from typing import Any

from wakeline._chat_messages import parsed

_MAX_DEPTH = 8
_INSTRUCTIONS = ("system", "instructions", "system_instruction", "systemInstruction")
_CONVERSATION = ("messages", "input", "contents", "prompt", "prompts")
_ANSWERS = ("choices", "candidates", "generations", "replies", "output", "message", "response", "content", "text")
_USAGE_KEYS = ("usage", "usage_metadata", "usageMetadata", "token_usage")
_PRINTED_COUNT = re.compile(r"\b(\w+_tokens)=(\d+)")
_MAX_PRINTED_USAGE = 2000
# The keys that lead from a response to the objects that hold its usage, model and service tier.
_WRAPPERS = frozenset(
    {
        *("llm_output", "generations", "kwargs", "response_metadata", "additional_kwargs"),  # LangChain
        *("replies", "meta", "_meta"),  # Haystack
        *("anthropic", "google", "vertex", "openai", "azure"),  # The Vercel AI SDK's provider metadata
        *("message", "output", "response", "raw"),
    }
)
_LANGCHAIN_ROLES = {
    "human": "user",
    "ai": "assistant",
    "AIMessageChunk": "assistant",
    "system": "system",
    "tool": "tool",
}


def sent_in(request: object) -> list[Any]:
    """Returns the messages of a model request, instructions first, or an empty list if its shape is unknown."""
    body = parsed(request)
    if isinstance(body, str) and body and not body.startswith(("{", "[")):
        return [{"role": "user", "content": body}]
    if isinstance(body, list):
        return [_message(each) for each in body] if all(isinstance(each, dict) for each in body) else []
    if not isinstance(body, dict):
        return []
    # A decorator records a function's arguments, and Gemini keeps its instructions among the settings.
    for key in ("kwargs", "config"):
        if isinstance(inner := body.get(key), dict):
            body = inner | body
    conversation = first(body, *_CONVERSATION)
    if not conversation:
        return []
    listed = conversation if isinstance(conversation, list) else [conversation]
    # LangChain sends a batch of conversations, and traces each one apart.
    messages = listed[0] if len(listed) == 1 and isinstance(listed[0], list) else listed
    instructions = [{"role": "system", "content": given} for given in [first(body, *_INSTRUCTIONS)] if given]
    return [*instructions, *map(_message, messages)]


def reply_in(response: object) -> list[Any]:
    """Returns the messages of a model response, or an empty list if its shape is unknown."""
    return list(_answers(parsed(response), _MAX_DEPTH))


def sections_of(response: object) -> list[dict[str, Any]]:
    """Returns a parsed model response and the objects nested in its known wrapper keys, outermost first."""
    found: list[dict[str, Any]] = []
    level = [parsed(response)]
    for _ in range(_MAX_DEPTH):
        objects = [each for each in level if isinstance(each, dict)]
        found += objects
        # Each of several answers repeats the usage of the whole request, so the first is enough.
        level = [each[0] for each in level if isinstance(each, list) and each]
        level += [value for each in objects for key, value in each.items() if key in _WRAPPERS]
    return found


def usage_in(sections: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Returns the usage objects found in the sections of a model response."""
    found = []
    for section in sections:
        found += [section[key] for key in _USAGE_KEYS if isinstance(section.get(key), dict)]
        # Ollama and Cohere have their counts in the section itself.
        if section.keys() & {"prompt_eval_count", "billed_units"}:
            found.append(section)
        # smolagents keeps the provider's response as Python prints it.
        if isinstance(printed := section.get("raw"), str) and " usage=" in printed:
            found.append(dict(_PRINTED_COUNT.findall(printed.rpartition(" usage=")[2][:_MAX_PRINTED_USAGE])))
    return found


def first(body: dict[str, Any], *keys: str) -> Any:
    return next((body[key] for key in keys if body.get(key)), None)


def _answers(value: object, depth: int) -> Iterator[Any]:
    if isinstance(value, str):
        yield {"role": "assistant", "content": value}
    elif isinstance(value, list) and depth:
        for each in value:
            yield from _answers(each, depth - 1)
    elif isinstance(value, dict) and depth:
        message = _message(value)
        if message.keys() & {"role", "_role", "parts"} or message.get("type") in ("function_call", "reasoning"):
            yield message
        else:
            yield from _answers(first(message, *_ANSWERS), depth - 1)


def _message(message: Any) -> Any:
    """Converts a LangChain message, which may be a serialized constructor call, to role and content. Others pass."""
    if not isinstance(message, dict):
        return message
    if "lc" in message and isinstance(message.get("kwargs"), dict):
        message = message["kwargs"]
    kind = message.get("type")
    if isinstance(kind, str) and kind in _LANGCHAIN_ROLES and "content" in message:
        kept = {key: message[key] for key in ("content", "tool_calls", "tool_call_id") if message.get(key)}
        return {"role": _LANGCHAIN_ROLES[kind], **kept}
    return message
