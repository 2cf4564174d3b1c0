"""Parses and validates the JSON arguments of a model's tool call."""

from typing import Any

from wakeline_chassis.tool_argument_repair import parse_json

MAX_ARGUMENT_BYTES = 3 * 2**20
MAX_DEPTH = 32


class MalformedArguments(Exception):
    """A tool call's arguments are unusable. The message is returned to the model as the tool's result."""


def parse(arguments: str) -> dict[str, Any]:
    if len(arguments.encode()) > MAX_ARGUMENT_BYTES:
        raise MalformedArguments("The arguments pass the limit of 3 MiB, so the tool was not run. Make them shorter.")
    try:
        parsed = parse_json(arguments.strip() or "{}")
        # Some servers encode the arguments twice.
        parsed = parse_json(parsed) if isinstance(parsed, str) else parsed
    except ValueError:
        parsed = None
    if not isinstance(parsed, dict):
        raise MalformedArguments("The arguments are not one whole JSON object, so the tool was not run.")
    if _is_deeper(parsed, MAX_DEPTH):
        raise MalformedArguments(f"The arguments are nested more than {MAX_DEPTH} deep, so the tool was not run.")
    return parsed


def _is_deeper(value: object, depth: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    return depth == 0 or any(
        _is_deeper(item, depth - 1) for item in (value.values() if isinstance(value, dict) else value)
    )
