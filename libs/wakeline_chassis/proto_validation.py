"""Validates protobuf messages against the rules that their fields declare in the protos."""

import functools
import re
from collections.abc import Callable, Sequence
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
_BAD_KEYS = "", f"keys {_FORMATS[options_pb2.FORMAT_ID][1]}"
# Times and durations run from 1970 to the year 9999, which is what Python and PostgreSQL both hold.
_TIME_TYPES = {"google.protobuf.Timestamp", "google.protobuf.Duration"}
_MAX_SECONDS = 253_402_300_799

# Returns a value's faults, each with its path below that value.
_Check = Callable[[Any], Sequence[Fault]]


def rules_of(field: Any) -> options_pb2.Rules:
    rules: options_pb2.Rules = field.GetOptions().Extensions[options_pb2.rules]
    return rules


def validate(message: Message) -> None:
    if faults := _message_faults(message):
        raise InvalidArgument({path.removeprefix("."): fault for path, fault in faults[:MAX_FAULTS]})


def _message_faults(message: Message) -> list[Fault]:
    checks, required = _checks(message.DESCRIPTOR)
    present = dict(message.ListFields())
    faults = [(f".{field.name}", "is required") for field in required if field not in present]
    for field, value in present.items():
        if (check := checks[field]) and (found := check(value)):
            faults += _under(f".{field.name}", found)
    return faults


def _under(prefix: str, faults: Sequence[Fault]) -> list[Fault]:
    return [(prefix + path, fault) for path, fault in faults[:MAX_FAULTS]]


@functools.cache
def _checks(descriptor: Any) -> tuple[dict[Any, _Check | None], list[Any]]:
    """Returns a check for each field that can be at fault, and the required fields. Reading a rule is slow."""
    checks = {field: _field_check(field) for field in descriptor.fields}
    return checks, [field for field in descriptor.fields if rules_of(field).required]


def _field_check(field: Any) -> _Check | None:
    rules, is_map = rules_of(field), bool(field.message_type and field.message_type.GetOptions().map_entry)
    check = _value_check(field.message_type.fields_by_name["value"] if is_map else field, rules)
    return functools.partial(_items_faults, check, rules.max_items, is_map) if field.is_repeated else check


def _value_check(field: Any, rules: options_pb2.Rules) -> _Check | None:
    if field.message_type and field.message_type.full_name in _TIME_TYPES:
        return _time_faults
    if field.message_type:
        return functools.partial(_sized_message_faults, rules.max_bytes) if rules.max_bytes else _message_faults
    if field.type in (field.TYPE_STRING, field.TYPE_BYTES):
        limits = rules.max_chars, rules.max_bytes, rules.format
        return functools.partial(_text_faults, *limits) if any(limits) else None
    known = frozenset(field.enum_type.values_by_number) if field.enum_type else None
    low, high = (getattr(rules, name) if rules.HasField(name) else None for name in ("min", "max"))
    return None if known is low is high is None else functools.partial(_number_faults, known, low, high)


def _items_faults(check: _Check | None, max_items: int, is_map: bool, items: Any) -> Sequence[Fault]:
    if 0 < max_items < len(items):
        return [("", f"has {len(items):,} items, and the limit is {max_items:,}")]
    faults: list[Fault] = []
    for key, item in items.items() if is_map else enumerate(items):
        if isinstance(key, str) and not is_id(key):
            faults += [] if _BAD_KEYS in faults else [_BAD_KEYS]
        elif check and (found := check(item)):
            faults += _under(f"[{key}]", found)
            if len(faults) >= MAX_FAULTS:
                break
    return faults


def _time_faults(time: Any) -> Sequence[Fault]:
    is_valid = 0 <= time.seconds <= _MAX_SECONDS and 0 <= time.nanos < 10**9
    return () if is_valid else [("", "is negative, or past the year 9999")]


def _sized_message_faults(max_bytes: int, message: Message) -> Sequence[Fault]:
    if (size := message.ByteSize()) > max_bytes:
        return [("", f"has {size:,} bytes, and the limit is {max_bytes:,}")]
    return _message_faults(message)


def _text_faults(max_chars: int, max_bytes: int, text_format: int, value: str | bytes) -> Sequence[Fault]:
    if 0 < max_chars < len(value):
        return [("", f"has {len(value):,} characters, and the limit is {max_chars:,}")]
    if max_bytes and (size := len(value.encode() if isinstance(value, str) else value)) > max_bytes:
        return [("", f"has {size:,} bytes, and the limit is {max_bytes:,}")]
    if text_format and isinstance(value, str):
        matches, fault = _FORMATS[text_format]
        return () if matches(value) else [("", fault)]
    return ()


def _number_faults(known: frozenset[int] | None, low: int | None, high: int | None, value: float) -> Sequence[Fault]:
    if known is not None and value not in known:
        return [("", f"has the unknown value {value}")]
    if low is not None and value < low:
        return [("", f"must be at least {low:,}")]
    if high is not None and value > high:
        return [("", f"must be at most {high:,}")]
    return ()
