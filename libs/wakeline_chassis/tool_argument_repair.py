"""Repairs tool arguments that a model wrote as JSON strings where the tool's schema allows no string.

Many models write `"findings": "[...]"` or `"line": "7"`. Where the schema also allows a string, or does not say, the
meaning is ambiguous and the value is left alone.
"""

import json
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from wakeline._ids_and_utf8 import encodable

_JSON_TYPES: Mapping[type, tuple[str, ...]] = {
    dict: ("object",),
    list: ("array",),
    bool: ("boolean",),
    int: ("integer", "number"),
    float: ("number",),
    type(None): ("null",),
}
_MAX_DEPTH = 32
# References can form a cycle, or fan out.
_MAX_REFERENCES = 8
_MAX_ALTERNATIVES = 100


def decode_strings(arguments: Mapping[str, Any], schema: Mapping[str, Any]) -> Mapping[str, Any]:
    try:
        decoded: Mapping[str, Any] = _decoded(arguments, [schema], schema, _MAX_DEPTH)
    except (ValueError, TypeError, AttributeError):
        # The schema is malformed, so no repair is safe.
        return arguments
    return decoded


def parse_json(text: str) -> Any:
    """Parses JSON, then serializes and parses it again so that the result holds no NaN, infinity or lone surrogate."""
    try:
        return json.loads(encodable(json.dumps(json.loads(text), ensure_ascii=False, allow_nan=False)))
    except RecursionError:
        raise ValueError("nested too deep") from None


def resolved(reference: str, root: Mapping[str, Any]) -> Any:
    """Returns the part of the schema `root` that a `$ref` points to. Raises `ValueError` if it points elsewhere."""
    start, *path = reference.split("/")
    target = root if start == "#" else None
    for key in path:
        target = (target or {}).get(key.replace("~1", "/").replace("~0", "~"))
    if target is None:
        raise ValueError("not a reference into the schema")
    return target


def _decoded(value: Any, schemas: list[Any], root: Mapping[str, Any], depth: int) -> Any:
    """Recursively parses JSON strings within `value` wherever none of the alternative `schemas` allows a string."""
    if not (depth and isinstance(value, str | list | dict)):
        return value
    forms = list(islice((form for each in schemas for form in _alternatives(each, root)), _MAX_ALTERNATIVES + 1))
    if not 0 < len(forms) <= _MAX_ALTERNATIVES:
        return value
    if isinstance(value, str) and not any(_allows(form, ("string",)) for form in forms):
        value = _parsed_if_allowed(value, forms)
    if isinstance(value, list):
        items: list[Any] = [
            form.get("items", {}) if "prefixItems" not in form else {} for form in forms if _allows(form, ("array",))
        ]
        return [_decoded(item, items, root, depth - 1) for item in value]
    if isinstance(value, dict):
        objects = [form for form in forms if _allows(form, ("object",))]
        return {name: _decoded(item, _schemas_of(name, objects), root, depth - 1) for name, item in value.items()}
    return value


def _alternatives(schema: Any, root: Mapping[str, Any], references: int = _MAX_REFERENCES) -> Iterator[dict[str, Any]]:
    """Flattens `anyOf`, `oneOf`, `allOf` and `$ref` into schemas of which a value must match one. `{}` allows all."""
    if not (references and isinstance(schema, dict)):
        yield {}
        return
    parts = [part for keyword in ("anyOf", "oneOf", "allOf") for part in schema.get(keyword, ())]
    parts += [resolved(schema["$ref"], root)] if "$ref" in schema else []
    if "type" in schema or "properties" in schema or not parts:
        yield schema
    for part in parts:
        for form in _alternatives(part, root, references - 1):
            yield {"type": schema["type"], **form} if "type" in schema else form


def _allows(schema: Mapping[str, Any], names: tuple[str, ...]) -> bool:
    return any(name in schema.get("type", names) for name in names)


def _parsed_if_allowed(text: str, forms: list[dict[str, Any]]) -> Any:
    try:
        parsed = parse_json(text)
    except ValueError:
        return text
    return parsed if any(_allows(form, _JSON_TYPES.get(type(parsed), ())) for form in forms) else text


def _schemas_of(name: str, objects: list[dict[str, Any]]) -> list[Any]:
    declared = [form["properties"][name] for form in objects if name in form.get("properties", {})]
    return declared or [{} if "patternProperties" in form else form.get("additionalProperties") for form in objects]
