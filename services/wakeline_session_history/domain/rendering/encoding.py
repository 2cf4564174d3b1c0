"""Writes JSON in which a model's own JSON keeps its bytes, so that a provider's prompt cache still hits."""

import json
from typing import NamedTuple

_plain = json.JSONEncoder(ensure_ascii=False).encode


class Verbatim(NamedTuple):
    json: str


def encode(value: object) -> str:
    match value:
        case Verbatim():
            return value.json
        case dict():
            return "{" + ",".join(f"{_plain(key)}:{encode(item)}" for key, item in value.items()) + "}"
        case list():
            return "[" + ",".join(map(encode, value)) + "]"
    return _plain(value)
