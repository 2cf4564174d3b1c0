"""Encodes JSON while keeping a model's own JSON byte for byte, so that the provider's prompt cache still hits."""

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
        # Python accepts a lone surrogate, NaN and 1e999, and providers do not.
        json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def encode(value: object) -> bytes:
    # The placeholder is random, so that no user text can match it.
    placeholder = uuid.uuid4().hex
    kept: list[bytes] = []

    def set_aside(verbatim: Verbatim) -> str:
        kept.append(verbatim.json.encode())
        return placeholder

    encoded = to_json(value, fallback=set_aside)
    around = encoded.split(f'"{placeholder}"'.encode(), len(kept))
    return b"".join(piece for pair in zip(around, [*kept, b""], strict=True) for piece in pair)
