"""Writes JSON in which a model's own JSON keeps its bytes, so that a provider's prompt cache still hits."""

import json
import uuid
from typing import Any

from pydantic_core import to_json


class Verbatim:
    def __init__(self, json: str) -> None:
        self.json = json


def json_object(text: str) -> dict[str, Any] | None:
    """Parses `text`. Returns None unless it is a JSON object that a provider would accept."""
    try:
        value = json.loads(text)
        # Python reads an escaped half of a surrogate pair, NaN and 1e999, and providers do not.
        json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def encode(value: object) -> bytes:
    # New each time, so that no text can pass for it.
    placeholder = uuid.uuid4().hex
    kept: list[bytes] = []

    def set_aside(verbatim: Verbatim) -> str:
        kept.append(verbatim.json.encode())
        return placeholder

    around = to_json(value, fallback=set_aside).split(f'"{placeholder}"'.encode())
    return b"".join(piece for pair in zip(around, [*kept, b""], strict=True) for piece in pair)
