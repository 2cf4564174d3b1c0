"""The tool calls that a source run made, and the rule by which a replay's calls are matched to them."""

import json
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from wakeline._chat_messages import parsed
from wakeline_chassis.tool_argument_repair import decode_strings
from wakeline_runtime.tools.interface import ToolResult, ToolSpec

_JSON_TYPES = {str: "string", bool: "boolean", int: "number", float: "number", list: "array", dict: "object"}


@dataclass(frozen=True, slots=True)
class RecordedCall:
    tool: str
    arguments: Mapping[str, Any]
    result: ToolResult

    @classmethod
    def parse(cls, tool: str, arguments: str, result: ToolResult) -> Self | None:
        """Returns None if the call has no name, or its arguments are not a JSON object. No call could match it."""
        # Some servers encode the arguments twice.
        value = parsed(parsed(arguments.strip() or "{}"))
        return cls(tool, value, result) if tool and isinstance(value, dict) else None


class CallMatcher:
    """Gives out each recorded call once. Among calls with the same tool and arguments, the earliest goes first."""

    def __init__(self, recorded: Sequence[RecordedCall], used: Iterable[int] = ()) -> None:
        self._recorded = recorded
        self._used = set(used)
        self._by_tool: dict[str, dict[str, deque[int]]] = {}

    def take(self, tool: str, arguments: Mapping[str, Any], schema: Mapping[str, Any]) -> int | None:
        """Returns the index of the recorded call that matches, or None. `arguments` are as the tool would get them."""
        if tool not in self._by_tool:
            self._by_tool[tool] = unused = defaultdict[str, deque[int]](deque)
            for index, call in enumerate(self._recorded):
                if call.tool == tool and index not in self._used:
                    unused[_canonical(decode_strings(call.arguments, schema))].append(index)
        equal = self._by_tool[tool].get(_canonical(arguments))
        return equal.popleft() if equal else None


def inferred_specs(recorded: Iterable[RecordedCall]) -> list[ToolSpec]:
    """Describes each recorded tool by the names and types of the arguments that it was given, and not their values."""
    properties = defaultdict[str, dict[str, Any]](dict)
    for call in recorded:
        known = properties[call.tool]
        for name, value in call.arguments.items():
            if kind := _JSON_TYPES.get(type(value)):
                known.setdefault(name, {"type": kind, **({"items": {}} if kind == "array" else {})})
    return [ToolSpec(tool, "", {"type": "object", "properties": properties[tool]}) for tool in sorted(properties)]


def _canonical(arguments: Mapping[str, Any]) -> str:
    """Writes JSON so that equal values give equal text, whatever the order of their keys, and 5.0 is 5."""
    return json.dumps(json.loads(json.dumps(arguments), parse_float=_number), sort_keys=True)


def _number(text: str) -> int | float:
    value = float(text)
    return int(value) if value.is_integer() else value
