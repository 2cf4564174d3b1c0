"""Checks the sandbox's logged requests and answers against GitHub's own OpenAPI description."""

import json
import re
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest
from jsonschema.exceptions import best_match
from openapi_schema_validator import OAS30Validator, oas30_format_checker

DESCRIPTION = Path(__file__).parents[3] / "shared" / "github" / "rest-subset.json"

# Real routes that the subset of the description leaves out.
_OUTSIDE_THE_SUBSET = [
    ("GET", r"/users/[^/]+"),
    ("GET", r"/user/\d+"),
    ("GET", r"/app/installations/\d+"),
    ("DELETE", r"/repos/[^/]+/[^/]+/pulls/comments/\d+"),
    ("PUT", r"/repos/[^/]+/[^/]+/pulls/\d+/reviews/\d+/dismissals"),
    ("POST", r"/graphql"),
    ("GET", r"/_codeload/.+"),
]
_MAY_HOLD_SLASHES = {"path", "ref", "base", "head"}
# The description leaves most refusals and redirects undeclared, though any route can give them.
_ANY_REFUSAL = {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/basic-error"}}}}


def check_exchange(row):
    """Fails unless a row of `SandboxClient.requests()` is a request and an answer that GitHub describes.

    A query parameter or a field of the request that GitHub does not describe fails too: GitHub would ignore
    it in silence. An answer that a fault made up, and a body that the log did not keep, are not checked.
    """
    if not DESCRIPTION.exists():
        pytest.skip("GitHub's OpenAPI description is not at ../shared/github/rest-subset.json")
    # A renamed repository redirects to the same routes under its id.
    row = replace(row, path=re.sub(r"^/repositories/\d+", "/repos/owner/name", row.path))
    if any(row.method == method and re.fullmatch(path, row.path) for method, path in _OUTSIDE_THE_SUBSET):
        return
    operation = _operation(row)
    _check_query(row, operation)
    _check_request_body(row, operation)
    if row.fault not in ("refuse", "store_then_fail", "store_then_drop"):
        _check_answer(row, operation)


@cache
def _description():
    return json.loads(DESCRIPTION.read_bytes(), object_hook=_as_github_means_it)


def _as_github_means_it(node):
    # A discriminator is only a hint, and that of the contents route cannot tell a folder, which is an array.
    node.pop("discriminator", None)
    # Read strictly, `nullable` yields to an enum or a union beside it. GitHub sends null there all the same.
    if node.get("nullable") is True and node.keys() & {"enum", "oneOf", "anyOf", "allOf"}:
        return {"nullable": True, "anyOf": [node, {"nullable": True, "enum": [None]}]}
    return node


def _resolve(node):
    while "$ref" in node:
        reference, node = node["$ref"], _description()
        for name in reference.split("/")[1:]:
            node = node[name]
    return node


def _operation(row):
    for template, operations in _description()["paths"].items():
        operation = operations.get(row.method.lower())
        if operation and re.fullmatch(_pattern(template, operation), row.path, re.DOTALL):
            return operation
    raise AssertionError(f"GitHub describes no {row.method} {row.path}")


def _pattern(template, operation):
    pattern = re.escape(template)
    for name, schema in _parameters(operation, "path").items():
        value = r"\d+" if schema.get("type") == "integer" else ".*" if name in _MAY_HOLD_SLASHES else "[^/]+"
        pattern = pattern.replace(re.escape(f"{{{name}}}"), value)
    return pattern


def _parameters(operation, place):
    parameters = map(_resolve, operation.get("parameters", []))
    return {each["name"]: _resolve(each["schema"]) for each in parameters if each["in"] == place}


def _check_query(row, operation):
    described = _parameters(operation, "query")
    for name, text in row.query.items():
        assert name in described, f"{row.method} {row.path}: GitHub describes no parameter {name!r}"
        value = int(text) if described[name].get("type") == "integer" and text.isdigit() else text
        _validate(row, f"parameter {name!r}", value, described[name])


def _check_request_body(row, operation):
    described = _resolve(operation.get("requestBody", {}))
    if row.request_body == "":
        assert not described.get("required"), f"{row.method} {row.path}: the request needs a body"
    elif row.request_body is not None:
        assert described, f"{row.method} {row.path}: the request takes no body"
        schema, body = described["content"]["application/json"]["schema"], json.loads(row.request_body)
        _validate(row, "request", body, schema)
        unknown = list(_undescribed_fields(body, schema))
        assert not unknown, f"{row.method} {row.path}: GitHub describes no field {unknown}"


def _undescribed_fields(value, schema):
    schema = _resolve(schema)
    if isinstance(value, list):
        for item in value:
            yield from _undescribed_fields(item, schema.get("items", {}))
    elif isinstance(value, dict) and "properties" in schema:
        for name, item in value.items():
            if name in schema["properties"]:
                yield from _undescribed_fields(item, schema["properties"][name])
            else:
                yield name


def _check_answer(row, operation):
    described = operation["responses"].get(
        str(row.status), _ANY_REFUSAL if row.status >= 400 or row.status in (301, 307) else None
    )
    assert described is not None, f"{row.method} {row.path}: GitHub describes no status {row.status}"
    if row.response_body is not None:
        schema = _resolve(described)["content"]["application/json"]["schema"]
        _validate(row, "answer", json.loads(row.response_body), schema)


def _validate(row, part, value, schema):
    rooted = {**schema, "components": _description()["components"]}
    error = best_match(OAS30Validator(rooted, format_checker=oas30_format_checker).iter_errors(value))
    assert error is None, f"{row.method} {row.path}: the {part} at {error.json_path}: {error.message[:500]}"
