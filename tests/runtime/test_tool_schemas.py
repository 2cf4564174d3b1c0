"""Tests the rewriting of tool schemas for providers, and the decoding of tool arguments."""

import pytest
from jsonschema import Draft202012Validator

from wakeline_chassis.tool_argument_repair import decode_strings
from wakeline_runtime.agents import tool_arguments
from wakeline_runtime.models.tool_schemas import make_portable
from wakeline_runtime.tools.interface import ToolSpec

TEXT, NUMBER = {"type": "string"}, {"type": "integer"}


def an_object(*required, **properties):
    return {"type": "object", "properties": properties, **({"required": list(required)} if required else {})}


def test_a_plain_schema_is_left_as_it_is():
    tool = ToolSpec("t", "Does.", an_object("a", a={"type": "array", "items": {"anyOf": [TEXT, NUMBER]}}))

    assert make_portable(tool) == tool


def test_large_length_limits_move_to_the_description_at_any_depth():
    note = {"type": "string", "description": "A note.", "minLength": 1, "maxLength": 2000}
    schema = an_object(maxItems={"type": "array", "items": note, "maxItems": 300})

    assert make_portable(ToolSpec("t", "", schema)).parameters["properties"]["maxItems"] == {
        "type": "array",
        "description": "At most 300 items.",
        "items": {"type": "string", "description": "A note. At most 2000 characters.", "minLength": 1},
    }


def test_alternatives_at_the_top_become_one_object_that_allows_each():
    by_name = an_object("kind", "name", kind={"const": "name"}, name=TEXT)
    by_id = an_object("kind", "ids", kind={"const": "id"}, ids={"type": "array"})
    schema = {"$defs": {"ById": by_id}, "oneOf": [by_name, {"$ref": "#/$defs/ById"}, {"type": "null"}]}

    tool = make_portable(ToolSpec("t", "Finds.", schema))

    assert not {"oneOf", "anyOf", "allOf", "$ref"} & set(tool.parameters)
    assert (tool.parameters["required"], tool.parameters["properties"]["ids"]["items"]) == (["kind"], {})
    assert tool.description.endswith("require these: kind, name; kind, ids.")
    for given in ({"kind": "name", "name": "x"}, {"kind": "id", "ids": [1]}):
        Draft202012Validator(tool.parameters).validate(given)


@pytest.mark.parametrize(
    "schema", [TEXT, {"anyOf": [TEXT]}, {"$ref": "#"}, {"$ref": "https://example.com/s"}, {"properties": 7}], ids=str
)
def test_a_schema_that_is_no_object_is_not_portable(schema):
    assert make_portable(ToolSpec("t", "", schema)) is None


LIST = {"type": "array", "items": an_object(line=NUMBER, body=TEXT)}


@pytest.mark.parametrize(
    ("schema", "given", "meant"),
    [
        (LIST, '[{"line": "7", "body": "[1]"}]', [{"line": 7, "body": "[1]"}]),
        (LIST, ['{"line": 7}'], [{"line": 7}]),
        ({"anyOf": [{"$ref": "#/$defs/List"}, {"type": "null"}]}, "[]", []),
        ({"type": ["boolean", "null"]}, "true", True),
        ({"type": "object", "additionalProperties": LIST}, {"any": "[]"}, {"any": []}),
    ],
)
def test_a_string_is_decoded_where_the_schema_allows_none(schema, given, meant):
    assert decode_strings({"a": given}, an_object(a=schema) | {"$defs": {"List": LIST}}) == {"a": meant}


@pytest.mark.parametrize(
    ("schema", "given"),
    [
        *((each, "[1]") for each in (TEXT, {}, {"anyOf": [LIST, TEXT]}, {"type": ["array", "string"]}, NUMBER)),
        *((each, "[1]") for each in ({"$ref": "#/nowhere"}, {"$ref": "#/properties/a"}, True)),
        (LIST, "[NaN]"),
        (LIST, "[" * 5000),
    ],
    ids=range(10),
)
def test_a_string_stays_where_its_meaning_is_not_certain(schema, given):
    assert decode_strings({"a": given, "b": given}, an_object(a=schema)) == {"a": given, "b": given}


def test_arguments_that_were_encoded_twice_are_read():
    assert tool_arguments.parse('"{\\"a\\": 1}"') == {"a": 1}
