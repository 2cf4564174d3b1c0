"""Converts a review policy between its proto and a plain dict, in which enum values are lower-case strings."""

import difflib
from collections.abc import Collection, Iterable
from typing import Any

from google.protobuf import json_format
from google.protobuf.descriptor import FieldDescriptor

from wakeline.publisher.v1.policy_pb2 import Policy

# These are only for display. A key that a policy file omits is not sent, and the service applies its own default.
DEFAULTS: dict[str, Any] = {
    "invokers": "linked_authors",
    "listed_authors": [],
    "events": ["opened", "synchronize", "reopened", "ready_for_review", "mention", "comment"],
    "drafts": False,
    "bots": False,
    "authors": {"include": [], "exclude": []},
    "base_branches": {"include": [], "exclude": []},
    "labels": {"include": [], "exclude": []},
    "ignored_paths": [],
    "instructions": "",
    "categories": ["correctness", "security", "reliability", "maintainability"],
    "minimum_severity": "warning",
    "publish_summary": True,
    "publish_inline": True,
    "allow_approve": False,
    "allow_request_changes": False,
    "passing_score": 5,
    "advisory": False,
    "allow_author_rejection": False,
    "tools": {},
}

_SCALARS: dict[int, tuple[type, str]] = {
    FieldDescriptor.TYPE_BOOL: (bool, "true or false, without quotes"),
    FieldDescriptor.TYPE_INT32: (int, "a whole number, without quotes"),
    FieldDescriptor.TYPE_STRING: (str, "text in quotes"),
}


class InvalidValue(Exception):
    def __init__(self, key: str, problem: str) -> None:
        super().__init__(f"{key} {problem}")


def policy_to_dict(message: Any, fields: Collection[str] | None = None) -> dict[str, Any]:
    """Converts a policy to a dict of the fields that are set, or of exactly `fields` with defaults filled in."""
    values = {field.name: _to_plain(field, value) for field, value in message.ListFields()}
    return values if fields is None else {name: values.get(name, DEFAULTS[name]) for name in DEFAULTS if name in fields}


def policy_from_dict(values: object, prefix: str = "") -> Policy:
    """Parses a dict as a policy. Raises `InvalidValue`, whose message names the key with `prefix` in front."""
    return json_format.ParseDict(_parse_message(Policy.DESCRIPTOR, values, prefix), Policy())


def require_table(value: object, key: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InvalidValue(key or "The policy", "must be a table of keys and values.")
    return value


def _to_plain(field: Any, value: Any) -> Any:
    if entry := _map_value(field):
        return {name: _to_plain(entry, value[name]) for name in sorted(value)}
    if field.message_type:
        return policy_to_dict(value)
    if not field.enum_type:
        return list(value) if field.is_repeated else value
    values = {number: word for word, number in _enum_numbers(field.enum_type).items()}
    return [values.get(each, "unknown") for each in value] if field.is_repeated else values.get(value, "unknown")


def _parse_message(descriptor: Any, value: object, prefix: str) -> dict[str, Any]:
    fields = {}
    for name, each in require_table(value, prefix.removesuffix(".")).items():
        if name not in descriptor.fields_by_name:
            raise InvalidValue(prefix + name, f"is not a known key.{_suggest_key(name, descriptor.fields_by_name)}")
        fields[name] = _parse_field(descriptor.fields_by_name[name], each, prefix + name)
    return fields


def _parse_field(field: Any, value: object, key: str) -> Any:
    if entry := _map_value(field):
        return {name: _parse_scalar(entry, each, f"{key}.{name}") for name, each in require_table(value, key).items()}
    if field.message_type:
        return _parse_message(field.message_type, value, f"{key}.")
    if not field.is_repeated:
        return _parse_scalar(field, value, key)
    if not isinstance(value, list):
        raise InvalidValue(key, "must be a list, in square brackets.")
    if field.enum_type and not value:
        raise InvalidValue(key, "cannot be empty, because an empty list means the default. Name at least one.")
    return [_parse_scalar(field, each, key) for each in value]


def _parse_scalar(field: Any, value: object, key: str) -> object:
    if field.enum_type:
        values = _enum_numbers(field.enum_type)
        word = str(value).strip().lower().replace("-", "_").replace(" ", "_").removeprefix(_prefix(field.enum_type))
        if not isinstance(value, str) or word not in values:
            raise InvalidValue(key, f"takes {', '.join(values)}, not {str(value)[:60]!r}.")
        return values[word]
    kind, expected = _SCALARS[field.type]
    if type(value) is not kind:
        raise InvalidValue(key, f"takes {expected}.")
    if isinstance(value, int) and abs(value) >= 2**31:
        raise InvalidValue(key, "is out of range.")
    return value


def _map_value(field: Any) -> Any:
    is_map = field.message_type and field.message_type.GetOptions().map_entry
    return field.message_type.fields_by_name["value"] if is_map else None


def _enum_numbers(enum: Any) -> dict[str, int]:
    return {value.name.lower().removeprefix(_prefix(enum)): value.number for value in enum.values if value.number}


def _prefix(enum: Any) -> str:
    return str(enum.values[0].name).removesuffix("UNSPECIFIED").lower()


def _suggest_key(name: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(name.lower(), list(known), n=1)
    return f" Did you mean {close[0]}?" if close else f" The keys are {', '.join(known)}."
