"""Picks the words of a model's messages out of their JSON, in whichever provider's format they are."""

import json
from typing import Any

# The fields that hold a message's structure, or data that nobody reads.
_NOT_TEXT = frozenset(
    {"role", "type", "id", "call_id", "tool_call_id", "tool_use_id", "status", "finish_reason", "cache_control"}
    | {"signature", "encrypted_content", "image_url", "file_data", "input_audio", "inline_data", "source"}
)


def parse_messages(text: str) -> list[Any]:
    """Parses a JSON array of messages. Anything else, such as an array that was cut short, is one message."""
    try:
        messages = json.loads(text)
    except (ValueError, RecursionError):
        return [text]
    return messages if isinstance(messages, list) else [messages]


def strings_in(message: Any) -> list[str]:
    """Returns a message's texts, tool names and arguments, in order."""
    found, waiting = [], [message]
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict):
            if value.get("type") != "blob":
                waiting += reversed([each for key, each in value.items() if key not in _NOT_TEXT])
        elif isinstance(value, list):
            waiting += reversed(value)
        elif value is not None and value != "":
            found.append(str(value))
    return found
