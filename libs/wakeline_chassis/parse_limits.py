"""Refuses input that is within its size and would still take gigabytes once parsed.

An empty message is two bytes on the wire and hundreds in memory, and `{}` is no better. A parser cannot be stopped
halfway, so the parts are counted first.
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
    """Reads only until the rest could not pass the limit, and so most requests not at all.

    Raises `ValueError` for what it cannot follow. That includes groups, which protobuf would skip.
    """
    shape, most_for_a_byte = _shapes(descriptor)
    room, size = MAX_PARSED_BYTES, len(encoded)
    at, end = 0, size
    outer: list[tuple[_Shape, int]] = []
    while (size - at) * most_for_a_byte > room:
        if room < 0:
            raise TooManyParts(f"A request may take {MAX_PARSED_BYTES:,} bytes once parsed. Send fewer parts at once.")
        if at >= end:
            shape, end = outer.pop()
            continue
        tag, at = _varint(encoded, at)
        if tag & 7 == _LENGTH_DELIMITED:
            length, at = _varint(encoded, at)
            if inner := shape.messages.get(tag >> 3):
                room -= inner.weight
                if length:
                    outer.append((shape, end))
                    shape, end = inner, at + length
                continue
            if tag >> 3 in shape.packed:
                room -= length * _SLOT_BYTES
            at += length
        elif tag & 7 in _FIXED_WIDTHS:
            at += _FIXED_WIDTHS[tag & 7]
        elif not tag & 7:
            _, at = _varint(encoded, at)
        else:
            raise ValueError("Not a field of proto3.")
        # Also bounds the time that this takes.
        room -= 2 * _SLOT_BYTES


def form_fields(body: bytes, max_fields: int) -> dict[str, bytes]:
    """Without the blank ones. Raises `ValueError` if there are too many, or the body or a name is not UTF-8."""
    if body.decode().count("&") >= max_fields:
        raise ValueError("Too many fields.")
    pairs = (field.partition(b"=") for field in body.replace(b"+", b" ").split(b"&"))
    return {_unquoted(name).decode(): _unquoted(value) for name, _, value in pairs if value}


def _unquoted(text: bytes) -> bytes:
    """In pieces, because the library takes some 250 bytes for each escape that it is given at once."""
    plain, start = bytearray(), 0
    while start < len(text):
        end = text.find(b"%", start + _FORM_PIECE_BYTES)
        end = len(text) if end < 0 else end
        plain += unquote_to_bytes(text[start:end])
        start = end
    return bytes(plain)


class _Shape:
    def __init__(self, descriptor: Any, known: "dict[Any, _Shape]") -> None:
        known[descriptor] = self
        slots = {field.containing_oneof or field for field in descriptor.fields}
        self.weight = _HEADER_BYTES + _SLOT_BYTES * len(slots)
        self.packed = {field.number for field in descriptor.fields if field.is_packed}
        self.messages: dict[int, _Shape] = {
            field.number: known.get(field.message_type) or _Shape(field.message_type, known)
            for field in descriptor.fields
            if field.message_type
        }


@functools.cache
def _shapes(descriptor: Any) -> tuple[_Shape, int]:
    known: dict[Any, _Shape] = {}
    return _Shape(descriptor, known), max(shape.weight for shape in known.values()) // 2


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
