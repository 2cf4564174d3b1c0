"""Encodes and decodes OTLP's JSON, which is protobuf's JSON except that ids are hex and enums are numbers."""

import base64
import functools
import json
import re
from collections.abc import Callable
from typing import Any

from google.protobuf import json_format
from google.protobuf.message import Message
from pydantic.alias_generators import to_camel

from wakeline._ids_and_utf8 import encodable
from wakeline_trajectory.otlp.traces_and_logs import LOGS, TRACES, Signal, check_items

_IDS = ("traceId", "spanId", "parentSpanId", "trace_id", "span_id", "parent_span_id")
# This is below protobuf's own nesting limit, so that every stored span can be parsed again.
_MAX_DEPTH = 64
_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")
_MALFORMED = (json_format.ParseError, ValueError, TypeError, AttributeError, OverflowError, RecursionError)


def decode(body: bytes, signal: Signal) -> tuple[Any, int]:
    """Parses a JSON export, and counts the malformed items that it skips. Any other fault raises `ValueError`."""
    request, malformed, count = signal.request(), 0, 0
    try:
        document = json.loads(body.decode("utf-8-sig"))
        if _SURROGATE.search(body):
            # JavaScript exporters may truncate a string in the middle of a surrogate pair.
            document = json.loads(encodable(json.dumps(document, ensure_ascii=False)))
        for resource in _pop_list(document, signal.resources):
            scopes = _pop_list(resource, signal.scopes)
            parsed_scopes = getattr(_parse(resource, getattr(request, signal.resources).add()), signal.scopes)
            for scope in scopes:
                items = _pop_list(scope, signal.items)
                check_items(signal, count := count + len(items))
                malformed += _add_items(items, getattr(_parse(scope, parsed_scopes.add()), signal.items))
    except _MALFORMED:
        raise ValueError("Not an export request.") from None
    return request, malformed


def encode(message: Message) -> bytes:
    document = json_format.MessageToDict(message, use_integers_for_enums=True)
    for signal in (TRACES, LOGS):
        for resource in document.get(to_camel(signal.resources), ()):
            for scope in resource[to_camel(signal.scopes)]:
                for item in scope[to_camel(signal.items)]:
                    _convert_ids(item, lambda text: base64.b64decode(text).hex())
    return json.dumps(document, ensure_ascii=False).encode()


def _add_items(given: list[Any], items: Any) -> int:
    for each in given:
        item = items.add()
        try:
            _convert_ids(each, lambda text: base64.b64encode(bytes.fromhex(text)).decode())
            for attribute in _pop_list(each, "attributes"):
                _add_attribute(attribute, item.attributes)
            _parse(each, item)
        except _MALFORMED:
            del items[-1]
    return len(given) - len(items)


def _add_attribute(given: Any, attributes: Any) -> None:
    match given:
        # Most attributes are strings, and the general parser takes ten times as long for each.
        case {"key": str(key), "value": {"stringValue": str(text)}}:
            attributes.add(key=key).value.string_value = text
        case _:
            _parse(given, attributes.add())


def _pop_list(holder: dict[str, Any], field: str) -> list[Any]:
    items: object = next(filter(None, [holder.pop(key, None) for key in _spellings(field)]), [])
    if not isinstance(items, list):
        raise TypeError
    return items


@functools.cache
def _spellings(field: str) -> tuple[str, str]:
    return to_camel(field), field


def _parse(document: dict[str, Any], into: Any) -> Any:
    return json_format.ParseDict(document, into, ignore_unknown_fields=True, max_recursion_depth=_MAX_DEPTH)


def _convert_ids(item: dict[str, Any], convert: Callable[[str], str]) -> None:
    for holder in (item, *(item.get("links") or ())):
        holder.update({key: convert(holder[key]) for key in _IDS if holder.get(key)})
