"""Converts a tool's protobuf messages to and from the JSON that a model reads and writes.

The schema is built from the descriptors, so the limits that a model sees are the ones that are enforced. Enum values
are lower-case words without their prefix, and numbers stay numbers.
"""

from collections.abc import Mapping
from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

from wakeline._ids_and_utf8 import encodable
from wakeline_chassis.errors import InvalidArgument
from wakeline_chassis.proto_validation import rules_of

_JSON_TYPES: dict[int, tuple[str, type]] = {
    FieldDescriptor.TYPE_BOOL: ("boolean", bool),
    FieldDescriptor.TYPE_INT32: ("integer", int),
    FieldDescriptor.TYPE_INT64: ("integer", int),
    FieldDescriptor.TYPE_STRING: ("string", str),
}


def schema(descriptor: Any, notes: Mapping[str, str | None]) -> dict[str, Any]:
    """Builds the JSON Schema of a message type. `notes` holds field descriptions, keyed by `Message.field`.

    A field whose note is None is left out, though a caller may still send it.
    """
    properties = {}
    for field in descriptor.fields:
        note = notes.get(f"{descriptor.name}.{field.name}", "")
        if note is None:
            continue
        value = _value_schema(field, notes)
        if field.is_repeated:
            value = {"type": "array", "items": value, "maxItems": rules_of(field).max_items}
        if note:
            value["description"] = note
        properties[field.name] = value
    required = [field.name for field in descriptor.fields if rules_of(field).required]
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def parse(arguments: object, message: Message, path: str = "") -> None:
    if not isinstance(arguments, Mapping):
        raise InvalidArgument({path.rstrip(".") or "arguments": "must be an object"})
    fields: Any = message.DESCRIPTOR.fields_by_name
    for name, value in arguments.items():
        if name not in fields:
            raise InvalidArgument({path + encodable(name)[:100]: f"is unknown. The fields are {', '.join(fields)}"})
        # Models write null for what they leave out.
        if value is not None:
            _set(message, fields[name], value, path + name)


def dump(message: Message) -> dict[str, Any]:
    # Lists come last, so that a client that truncates a long result keeps the token of the next page.
    fields = sorted(message.ListFields(), key=lambda pair: pair[0].is_repeated)
    return {field.name: _dump_field(field, value) for field, value in fields}


def _dump_field(field: Any, value: Any) -> object:
    if isinstance(value, Mapping):
        return {key: _dump_value(field.message_type.fields_by_name["value"], item) for key, item in value.items()}
    return [_dump_value(field, item) for item in value] if field.is_repeated else _dump_value(field, value)


def _value_schema(field: Any, notes: Mapping[str, str | None]) -> dict[str, Any]:
    if field.message_type:
        return schema(field.message_type, notes)
    if field.enum_type:
        return {"type": "string", "enum": list(_enum_names(field))}
    rules = rules_of(field)
    bounds = {
        "maxLength": rules.max_chars or None,
        "minimum": rules.min if rules.HasField("min") else None,
        "maximum": rules.max if rules.HasField("max") else None,
    }
    return {"type": _JSON_TYPES[field.type][0], **{key: bound for key, bound in bounds.items() if bound is not None}}


def _set(message: Message, field: Any, value: object, path: str) -> None:
    if field.is_repeated:
        if not isinstance(value, list):
            raise InvalidArgument({path: "must be an array"})
        for index, item in enumerate(value):
            if field.message_type:
                parse(item, getattr(message, field.name).add(), f"{path}[{index}].")
            else:
                getattr(message, field.name).append(_scalar(field, item, f"{path}[{index}]"))
    elif field.message_type:
        getattr(message, field.name).SetInParent()
        parse(value, getattr(message, field.name), f"{path}.")
    else:
        setattr(message, field.name, _scalar(field, value, path))


def _scalar(field: Any, value: object, path: str) -> object:
    if field.enum_type:
        names = _enum_names(field)
        if not isinstance(value, str) or value.lower() not in names:
            raise InvalidArgument({path: f"must be one of {', '.join(names)}"})
        return names[value.lower()]
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    name, python_type = _JSON_TYPES[field.type]
    if type(value) is not python_type:
        raise InvalidArgument({path: f"must be a JSON {name}"})
    if isinstance(value, int) and abs(value) >= (2**31 if field.type == FieldDescriptor.TYPE_INT32 else 2**63):
        raise InvalidArgument({path: "is too large"})
    return encodable(value) if isinstance(value, str) else value


def _dump_value(field: Any, value: Any) -> object:
    if field.enum_type:
        return next((name for name, number in _enum_names(field).items() if number == value), None)
    if field.message_type:
        return value.ToJsonString() if field.message_type.name == "Timestamp" else dump(value)
    return value


def _enum_names(field: Any) -> dict[str, int]:
    unspecified, *values = field.enum_type.values
    prefix = unspecified.name.removesuffix("UNSPECIFIED")
    return {value.name.removeprefix(prefix).lower(): value.number for value in values}
