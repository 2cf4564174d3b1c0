"""Converts a span's OTLP attributes to Python values."""

import base64
import re
from collections.abc import Iterable
from typing import Any

from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from wakeline._call_usage import MAX_TOKENS
from wakeline._chat_messages import parsed

_COUNT = re.compile(r"\s*([0-9]{1,13})(\.0*)?\s*")
_MAX_KEY_DEPTH = 16


class Attributes(dict[str, Any]):
    """A span's attributes, completed from its `gen_ai.*` events, where some tracers put the messages."""

    def __init__(self, span: Span) -> None:
        super().__init__(to_dict(span.attributes))
        self.name, self.failed = span.name, span.status.code == Status.STATUS_CODE_ERROR
        self.events = [(event.name, to_dict(event.attributes)) for event in span.events]
        for name, attributes in self.events:
            if name.startswith("gen_ai."):
                for key, value in attributes.items():
                    self.setdefault(key, value)

    def lowercase(self, key: str) -> str:
        value = self.get(key)
        return value.lower() if isinstance(value, str) else ""

    def messages(self, key: str) -> list[Any]:
        """Returns an attribute as a list of messages. JSON that was truncated becomes a single text message."""
        value = parsed(self.get(key))
        return value if isinstance(value, list) else [] if value in (None, "") else [value]

    def has_any(self, *prefixes: str) -> bool:
        return any(key.startswith(prefixes) for key in self)

    def unflattened(self, prefix: str, wrappers: Iterable[str] = ()) -> list[Any]:
        """Rebuilds a list from flattened keys such as `PREFIX.0.role`, ignoring the key segments in `wrappers`."""
        below = ((key[len(prefix) :], value) for key, value in self.items() if key.startswith(prefix))
        listed = _with_lists(nested(((key, value) for key, value in below if key[:1].isdecimal()), wrappers))
        return listed if isinstance(listed, list) else list(listed.values())


def nested(flat: Iterable[tuple[str, Any]], wrappers: Iterable[str] = ()) -> dict[str, Any]:
    """Rebuilds a nested object from dotted keys, ignoring the key segments in `wrappers`."""
    tree: dict[str, Any] = {}
    for key, value in flat:
        *path, last = (part for part in key.split(".", _MAX_KEY_DEPTH) if part not in wrappers)
        node = tree
        for part in path:
            if not isinstance(node.get(part), dict):
                node[part] = {}
            node = node[part]
        node[last] = value
    return tree


def to_dict(attributes: Iterable[KeyValue]) -> dict[str, Any]:
    return {each.key: each.value.string_value or _value(each.value) for each in attributes}


def parse_count(value: object) -> int | None:
    """Parses a token count from an integer, a double or a string. Anything else gives None, and never zero."""
    if type(value) is not int:
        match = _COUNT.fullmatch(str(value)) if isinstance(value, str | float) else None
        return parse_count(int(match[1])) if match else None
    return value if 0 <= value <= MAX_TOKENS else None


def _value(value: AnyValue) -> Any:
    match kind := value.WhichOneof("value"):
        case None:
            return None
        case "array_value":
            return [_value(each) for each in value.array_value.values]
        case "kvlist_value":
            return to_dict(value.kvlist_value.values)
        case "bytes_value":
            return base64.b64encode(value.bytes_value).decode()
    return getattr(value, kind)


def _with_lists(node: Any) -> Any:
    if not isinstance(node, dict):
        return node
    if node and all(key.isdecimal() for key in node):
        return [_with_lists(node[key]) for key in sorted(node, key=lambda key: (len(key), key))]
    return {key: _with_lists(value) for key, value in node.items()}
