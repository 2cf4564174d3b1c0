"""Parses a tool's JSON arguments or result into a tree for display, in which patches are shown as diffs."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from wakeline_console.views import diffs

# Past these it is shown as plain text, which costs a browser far less.
_MAX_CHARACTERS = 2**17
_MAX_NODES = 3000
_MAX_DEPTH = 10
# What agents call the two sides of an edit.
_EDITS = (("old_string", "new_string"), ("old_str", "new_str"), ("old_text", "new_text"), ("oldText", "newText"))


@dataclass(frozen=True, slots=True)
class Node:
    # `object`, `array`, `diff`, `lines`, `string` or `literal`.
    kind: str
    text: str = ""
    members: Sequence[tuple[str, "Node"]] = ()
    lines: Sequence[diffs.Line] = ()


class _Number(str):
    """A JSON number kept as its original text, because a float could change its digits."""


class _Pairs(list[tuple[str, Any]]):
    """A JSON object as a list of pairs, so that repeated keys are kept."""


class _TooLarge(Exception):
    pass


def of(text: str) -> Node:
    if len(text) <= _MAX_CHARACTERS:
        try:
            if diffs.is_patch(text):
                return _Builder().node(text, 0)
            value = json.loads(text, object_pairs_hook=_Pairs, parse_int=_Number, parse_float=_Number)
            if isinstance(value, list):
                return _Builder().node(value, 0)
        except (ValueError, RecursionError, _TooLarge):
            pass
    return Node("lines", text)


class _Builder:
    def __init__(self) -> None:
        self._left = _MAX_NODES

    def node(self, value: object, depth: int) -> Node:
        self._spend(1 if depth <= _MAX_DEPTH else _MAX_NODES)
        if isinstance(value, _Pairs):
            return self._object(value, depth) if value else Node("literal", "{}")
        if isinstance(value, list):
            items = [("", self.node(item, depth + 1)) for item in value]
            return Node("array", members=items) if items else Node("literal", "[]")
        if isinstance(value, _Number):
            return Node("literal", str(value))
        if not isinstance(value, str) or not value:
            return Node("literal", json.dumps(value))
        if diffs.is_patch(value):
            return self._diff(diffs.of_patch(value))
        return Node("lines" if "\n" in value else "string", value)

    def _object(self, pairs: _Pairs, depth: int) -> Node:
        texts = {
            key: value for key, value in pairs if type(value) is str and value.count("\n") < diffs.MAX_COMPARED_LINES
        }
        edit = next((keys for keys in _EDITS if set(keys) <= texts.keys() and texts[keys[0]] != texts[keys[1]]), None)
        members = [(key, self.node(value, depth + 1)) for key, value in pairs if key not in (edit or ())]
        if edit:
            members.append(("change", self._diff(diffs.between(texts[edit[0]], texts[edit[1]]))))
        return Node("object", members=members)

    def _diff(self, lines: list[diffs.Line]) -> Node:
        self._spend(len(lines))
        return Node("diff", lines=lines)

    def _spend(self, nodes: int) -> None:
        self._left -= nodes
        if self._left < 0:
            raise _TooLarge
