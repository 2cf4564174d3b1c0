"""Rejects protobuf, JSON and form input that is within the size limit but would take gigabytes once parsed.

An empty message is two bytes on the wire and hundreds in memory, and `{}` in JSON is no better. A parser cannot be
stopped halfway, so the parts are counted before parsing.
"""

import functools
import re
from typing import Any
from urllib.parse import unquote_to_bytes

from wakeline_chassis.errors import DomainError

MAX_PARSED_BYTES = 128 * 2**20
MAX_JSON_VALUES = 2_000_000

# What protobuf's parser allocates for a message, rounded up: a header, and a slot for each field or oneof.
_HEADER_BYTES, _SLOT_BYTES = 32, 16
_LENGTH_DELIMITED, _FIXED_WIDTHS = 2, {1: 8, 5: 4}
_FORM_PIECE_BYTES = 2**16
_JSON_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)


class TooManyParts(DomainError):
    status = "INVALID_ARGUMENT"
    reason = "TOO_MANY_PARTS"


def check_json(body: bytes) -> None:
    if len(body) <= MAX_JSON_VALUES or _json_values(body) <= MAX_JSON_VALUES:
        return
    # With its key, a value has two strings at most.
    if _json_values(_JSON_STRING.sub(b"", body, count=2 * MAX_JSON_VALUES)) > MAX_JSON_VALUES:
        raise TooManyParts(f"A request may have {MAX_JSON_VALUES:,} JSON values.")


def check_protobuf(descriptor: Any, encoded: bytes) -> None:
    """Raises `TooManyParts` if the parsed message would take too much memory, and `ValueError` if it is malformed.

    The scan stops once the remaining bytes cannot exceed the limit, so most requests are not scanned at all. Groups
    count as malformed, although protobuf would skip them.
    """
    layout, max_growth_per_byte = _layouts(descriptor)
    budget, size = MAX_PARSED_BYTES, len(encoded)
    at, end = 0, size
    outer: list[tuple[_Layout, int]] = []
    while (size - at) * max_growth_per_byte > budget:
        if budget < 0:
            raise TooManyParts(f"A request may take {MAX_PARSED_BYTES:,} bytes once parsed. Send fewer parts at once.")
        if at >= end:
            layout, end = outer.pop()
            continue
        tag, at = _varint(encoded, at)
        if tag & 7 == _LENGTH_DELIMITED:
            length, at = _varint(encoded, at)
            if inner := layout.messages.get(tag >> 3):
                budget -= inner.weight
                if length:
                    outer.append((layout, end))
                    layout, end = inner, at + length
                continue
            if tag >> 3 in layout.packed:
                budget -= length * _SLOT_BYTES
            at += length
        elif tag & 7 in _FIXED_WIDTHS:
            at += _FIXED_WIDTHS[tag & 7]
        elif not tag & 7:
            _, at = _varint(encoded, at)
        else:
            raise ValueError("Not a field of proto3.")
        # Charging for every field also bounds the time that this scan takes.
        budget -= 2 * _SLOT_BYTES


def form_fields(body: bytes, max_fields: int) -> dict[str, bytes]:
    """Parses a URL-encoded form, skipping blank values. Raises `ValueError` for too many fields or invalid UTF-8."""
    if body.decode().count("&") >= max_fields:
        raise ValueError("Too many fields.")
    pairs = (field.partition(b"=") for field in body.replace(b"+", b" ").split(b"&"))
    return {_unquoted(name).decode(): _unquoted(value) for name, _, value in pairs if value}


def _unquoted(text: bytes) -> bytes:
    """Decodes percent escapes in chunks, because `unquote_to_bytes` needs about 250 bytes of memory per escape."""
    plain, start = bytearray(), 0
    while start < len(text):
        end = text.find(b"%", start + _FORM_PIECE_BYTES)
        end = len(text) if end < 0 else end
        plain += unquote_to_bytes(text[start:end])
        start = end
    return bytes(plain)


class _Layout:
    def __init__(self, descriptor: Any, known: "dict[Any, _Layout]") -> None:
        known[descriptor] = self
        slots = {field.containing_oneof or field for field in descriptor.fields}
        self.weight = _HEADER_BYTES + _SLOT_BYTES * len(slots)
        self.packed = {field.number for field in descriptor.fields if field.is_packed}
        self.messages: dict[int, _Layout] = {
            field.number: known.get(field.message_type) or _Layout(field.message_type, known)
            for field in descriptor.fields
            if field.message_type
        }


@functools.cache
def _layouts(descriptor: Any) -> tuple[_Layout, int]:
    known: dict[Any, _Layout] = {}
    return _Layout(descriptor, known), max(layout.weight for layout in known.values()) // 2


def _varint(encoded: bytes, at: int) -> tuple[int, int]:
    if at < len(encoded) and (value := encoded[at]) < 0x80:
        return value, at + 1
    value = 0
    for index, byte in enumerate(encoded[at : at + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, at + index + 1
    raise ValueError("A number has no end.")


def _json_values(body: bytes) -> int:
    return sum(map(body.count, (b",", b"{", b"[")))
