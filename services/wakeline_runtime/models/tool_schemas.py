"""Rewrites a tool's JSON Schema into a form that every provider accepts.

Providers require a plain object at the top, and OpenAI and Gemini require `items` on every array. llama.cpp
compiles the schemas into a grammar, which fails on large limits of length. The tool's own server still checks each
call against the original schema.
"""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from wakeline_chassis.tool_argument_repair import resolved
from wakeline_runtime.tools.interface import ToolSpec

_Json = dict[str, Any]

_CHOICES = ("oneOf", "anyOf")
_REFUSED_AT_THE_TOP = (*_CHOICES, "allOf", "$ref", "not", "enum", "const")
_HOLD_A_SCHEMA = ("items", "additionalProperties", "prefixItems", "allOf", *_CHOICES)
_HOLD_NAMED_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions")
# References can form a cycle, or fan out.
_MAX_PARTS = 1000
# llama.cpp refuses 2,000 repetitions, and multiplies some that are nested.
_LARGEST_LENGTH_LIMIT = 40
_LENGTH_LIMITS = {
    "minLength": "At least {} characters.",
    "maxLength": "At most {} characters.",
    "minItems": "At least {} items.",
    "maxItems": "At most {} items.",
}


def make_portable(tool: ToolSpec) -> ToolSpec | None:
    """Returns the tool with a schema that every provider accepts, or None if its arguments cannot be an object."""
    try:
        schema, notes = _Flattener(tool.parameters).flatten()
        description = "\n\n".join(filter(None, [tool.description, *notes]))
        return replace(tool, description=description, parameters=_normalize(schema))
    except (ValueError, TypeError, AttributeError, RecursionError):
        return None


class _Flattener:
    def __init__(self, root: Mapping[str, Any]) -> None:
        self._root = root
        self._parts = 0
        # Constraints that the flattened schema cannot express, to be added to the tool's description.
        self._notes: list[str] = []

    def flatten(self) -> tuple[_Json, list[str]]:
        properties, required = self._fields(self._root)
        schema = {key: value for key, value in self._root.items() if key not in _REFUSED_AT_THE_TOP}
        schema |= {"type": "object", "properties": properties}
        return schema | ({"required": required} if required else {}), self._notes

    def _fields(self, schema: Mapping[str, Any]) -> tuple[_Json, list[str]]:
        """Returns every property that a schema allows, and the names of those that it always requires."""
        self._parts += 1
        if self._parts > _MAX_PARTS or not _allows_an_object(schema):
            raise ValueError
        properties, required = dict(schema.get("properties") or {}), list(schema.get("required") or ())
        referred = [resolved(schema["$ref"], self._root)] if "$ref" in schema else []
        for part in (*referred, *schema.get("allOf", ())):
            more, also_required = self._fields(part)
            properties, required = more | properties, required + also_required
        for keyword in _CHOICES:
            if keyword in schema:
                more, also_required = self._fields_of_any(schema[keyword])
                properties, required = more | properties, required + also_required
        return properties, list(dict.fromkeys(required))

    def _fields_of_any(self, choices: list[_Json]) -> tuple[_Json, list[str]]:
        forms = [self._fields(choice) for choice in choices if _allows_an_object(choice)]
        if not forms:
            raise ValueError
        variants: dict[str, dict[str, Any]] = {}
        for properties, _ in forms:
            for name, schema in properties.items():
                variants.setdefault(name, {})[json.dumps(schema, sort_keys=True)] = schema
        if len(forms) > 1 and any(required for _, required in forms):
            listed = "; ".join(", ".join(required) or "none" for _, required in forms)
            self._notes.append(f"The arguments take one of several forms, which require these: {listed}.")
        merged = {name: _any_of(list(schemas.values())) for name, schemas in variants.items()}
        return merged, [name for name in forms[0][1] if all(name in required for _, required in forms)]


def _allows_an_object(schema: Mapping[str, Any]) -> bool:
    return "object" in schema.get("type", "object")


def _any_of(schemas: list[Any]) -> Any:
    return schemas[0] if len(schemas) == 1 else {"anyOf": schemas}


def _normalize(schema: Any) -> Any:
    if isinstance(schema, list):
        return list(map(_normalize, schema))
    if not isinstance(schema, dict):
        return schema
    fixed = schema | {key: _normalize(schema[key]) for key in _HOLD_A_SCHEMA if key in schema}
    for key in _HOLD_NAMED_SCHEMAS:
        if key in schema:
            fixed[key] = {name: _normalize(each) for name, each in schema[key].items()}
    if "array" in schema.get("type", ()):
        fixed.setdefault("items", {})
    return _move_large_limits_to_description(fixed)


def _move_large_limits_to_description(schema: _Json) -> _Json:
    large = [
        key
        for key in _LENGTH_LIMITS
        if isinstance(limit := schema.get(key), int | float) and limit > _LARGEST_LENGTH_LIMIT
    ]
    if not large:
        return schema
    sentences = [schema.get("description"), *(_LENGTH_LIMITS[key].format(schema[key]) for key in large)]
    kept = {key: value for key, value in schema.items() if key not in large}
    return kept | {"description": " ".join(filter(None, sentences))}
