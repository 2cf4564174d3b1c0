"""Validates protobuf messages against the rules that their fields declare in the protos."""

import functools
import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from google.protobuf.message import Message

from wakeline._ids_and_utf8 import MAX_ID_BYTES, is_id, is_name
from wakeline.type.v1 import options_pb2
from wakeline_chassis.errors import InvalidArgument

MAX_FAULTS = 20

Fault = tuple[str, str]

_FORMATS: dict[int, tuple[Callable[[str], object], str]] = {
    options_pb2.FORMAT_ID: (is_id, f"must have 1 to {MAX_ID_BYTES} bytes and no control character"),
    options_pb2.FORMAT_NAME: (is_name, "must be 1 to 128 letters, digits or ._:/@+-, without //"),
    options_pb2.FORMAT_COMMIT: (
        re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}").fullmatch,
        "must be a full commit id in lower-case hex",
    ),
    options_pb2.FORMAT_DECIMAL: (
        re.compile(r"[0-9]{1,12}(\.[0-9]{1,12})?").fullmatch,
        "must be a decimal number such as 2.50",
    ),
}
# Times and durations run from 1970 to the year 9999, which is what Python and PostgreSQL both hold.
_TIME_TYPES = {"google.protobuf.Timestamp", "google.protobuf.Duration"}
_MAX_SECONDS = 253_402_300_799


@dataclass(frozen=True, slots=True)
class _Field:
    name: str
    rules: options_pb2.Rules
    repeated: bool
    is_map: bool
    enum_values: frozenset[int] | None


def rules_of(field: Any) -> options_pb2.Rules:
    rules: options_pb2.Rules = field.GetOptions().Extensions[options_pb2.rules]
    return rules


def validate(message: Message) -> None:
    if faults := dict(itertools.islice(_faults(message, ""), MAX_FAULTS)):
        raise InvalidArgument(faults)


@functools.cache
def _fields(descriptor: Any) -> tuple[dict[Any, _Field], list[str]]:
    fields = {
        field: _Field(field.name, rules_of(field), field.is_repeated, _is_map(field), _enum_values(field))
        for field in descriptor.fields
    }
    return fields, [field.name for field in fields.values() if field.rules.required]


def _is_map(field: Any) -> bool:
    return bool(field.message_type and field.message_type.GetOptions().map_entry)


def _enum_values(field: Any) -> frozenset[int] | None:
    enum = (field.message_type.fields_by_name["value"] if _is_map(field) else field).enum_type
    return frozenset(enum.values_by_number) if enum else None


def _faults(message: Message, prefix: str) -> Iterator[Fault]:
    fields, required = _fields(message.DESCRIPTOR)
    present = {fields[descriptor].name: (fields[descriptor], value) for descriptor, value in message.ListFields()}
    for name in required:
        if name not in present:
            yield prefix + name, "is required"
    for name, (field, value) in present.items():
        path = prefix + name
        if not field.repeated:
            yield from _value_faults(field, value, path)
        elif 0 < field.rules.max_items < len(value):
            yield path, f"has {len(value):,} items, and the limit is {field.rules.max_items:,}"
        elif field.is_map:
            is_id, fault = _FORMATS[options_pb2.FORMAT_ID]
            for key, item in value.items():
                if is_id(key):
                    yield from _value_faults(field, item, f"{path}[{key}]")
                else:
                    yield path, f"keys {fault}"
        else:
            for index, item in enumerate(value):
                yield from _value_faults(field, item, f"{path}[{index}]")


def _value_faults(field: _Field, value: Any, path: str) -> Iterator[Fault]:
    if not isinstance(value, Message):
        if fault := _text_fault(field.rules, value) if isinstance(value, str | bytes) else _number_fault(field, value):
            yield path, fault
    elif value.DESCRIPTOR.full_name in _TIME_TYPES:
        time: Any = value
        if not (0 <= time.seconds <= _MAX_SECONDS and 0 <= time.nanos < 10**9):
            yield path, "is negative, or past the year 9999"
    elif field.rules.max_bytes and value.ByteSize() > field.rules.max_bytes:
        yield path, f"has {value.ByteSize():,} bytes, and the limit is {field.rules.max_bytes:,}"
    else:
        yield from _faults(value, f"{path}.")


def _text_fault(rules: options_pb2.Rules, value: str | bytes) -> str | None:
    if 0 < rules.max_chars < len(value):
        return f"has {len(value):,} characters, and the limit is {rules.max_chars:,}"
    if rules.max_bytes and (size := len(value.encode() if isinstance(value, str) else value)) > rules.max_bytes:
        return f"has {size:,} bytes, and the limit is {rules.max_bytes:,}"
    if rules.format and isinstance(value, str):
        matches, fault = _FORMATS[rules.format]
        return None if matches(value) else fault
    return None


def _number_fault(field: _Field, value: float) -> str | None:
    if field.enum_values is not None and value not in field.enum_values:
        return f"has the unknown value {value}"
    if field.rules.HasField("min") and value < field.rules.min:
        return f"must be at least {field.rules.min:,}"
    if field.rules.HasField("max") and value > field.rules.max:
        return f"must be at most {field.rules.max:,}"
    return None
