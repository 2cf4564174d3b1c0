"""Picks the words of a model's messages out of their JSON, in whichever provider's format they are."""

import json
from typing import Any

# The fields, and the types of part, that hold data which nobody reads.
_BINARY_FIELDS = frozenset({"encrypted_content", "image_url", "file_data", "input_audio", "inline_data", "bytes"})
_BINARY_TYPES = ("blob", "base64")
# The fields that hold a message's structure.
_STRUCTURE = frozenset(
    {"role", "type", "id", "call_id", "tool_call_id", "tool_use_id", "status", "finish_reason", "cache_control"}
    | {"signature"}
)
# The fields that hold a tool's arguments or result. In those, an `id` or a `status` is the tool's own data.
_TOOL_DATA = frozenset({"arguments", "args", "input", "response", "result", "output", "json"})


def parse_messages(text: str) -> list[Any]:
    """Parses a JSON array of messages. Anything else, such as an array that was cut short, is one message."""
    try:
        messages = json.loads(text)
    except (ValueError, RecursionError):
        return [text]
    return messages if isinstance(messages, list) else [messages]


def strings_in(message: Any) -> list[str]:
    """Returns a message's texts, tool names and arguments, in order."""
    found, waiting = [], [(message, False)]
    while waiting:
        value, is_tool_data = waiting.pop()
        if isinstance(value, dict):
            if value.get("type") not in _BINARY_TYPES:
                waiting += (
                    (each, is_tool_data or key in _TOOL_DATA)
                    for key, each in reversed(value.items())
                    if key not in _BINARY_FIELDS and (is_tool_data or key not in _STRUCTURE)
                )
        elif isinstance(value, list):
            waiting += ((each, is_tool_data) for each in reversed(value))
        elif value is not None and value != "":
            found.append(str(value))
    return found
