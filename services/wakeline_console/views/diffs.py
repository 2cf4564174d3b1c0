"""Turns patches and pairs of texts into numbered lines, for display as a diff."""

import difflib
import re
from collections.abc import Iterable
from typing import NamedTuple

from wakeline.publisher.v1.assessment_pb2 import SIDE_BASE, DiffExcerpt, Finding

# The time to compare two texts grows with the square of their length.
MAX_COMPARED_LINES = 1000

_HUNK = re.compile(r"@@ -(\d{1,9})(?:,\d+)? \+(\d{1,9})(?:,\d+)? @@", re.ASCII)
_PATCH = re.compile(rf"(diff --git .*\n(.*\n){{0,6}}?)?(--- .*\n\+\+\+ .*\n)?{_HUNK.pattern}", re.ASCII)


class Line(NamedTuple):
    # `added`, `removed`, `same`, or `note` for a line such as a hunk header.
    kind: str
    text: str
    base: int = 0
    head: int = 0
    marked: bool = False


def is_patch(text: str) -> bool:
    return _PATCH.match(text[:4096]) is not None


def of_patch(patch: str) -> list[Line]:
    return _numbered(patch.removesuffix("\n").split("\n"))


def between(old: str, new: str) -> list[Line]:
    return _numbered(list(difflib.unified_diff(_lines(old), _lines(new), lineterm=""))[2:])


def around(finding: Finding, excerpt: DiffExcerpt) -> list[Line]:
    own = range(finding.start_line or finding.line, finding.line + 1)
    return [
        Line(
            "same" if line.base_line and line.head_line else "added" if line.head_line else "removed",
            line.text,
            line.base_line,
            line.head_line,
            (line.base_line if finding.side == SIDE_BASE else line.head_line) in own,
        )
        for line in excerpt.lines
    ]


def _lines(text: str) -> list[str]:
    # Not `splitlines`: a form feed or U+2028 is content, as it is to git.
    return text.removesuffix("\n").split("\n") if text else []


def _numbered(patch: Iterable[str]) -> list[Line]:
    lines, base, head, in_hunk = [], 0, 0, False
    for text in patch:
        sign, content = text[:1], text[1:].removesuffix("\r")
        if hunk := _HUNK.match(text):
            base, head = int(hunk[1]), int(hunk[2])
        in_hunk = bool(hunk) or (in_hunk and sign in " +-\\")
        if not in_hunk or sign in ("@", "\\"):
            lines.append(Line("note", text))
        else:
            kind = {"+": "added", "-": "removed"}.get(sign, "same")
            lines.append(Line(kind, content, base * (sign != "+"), head * (sign != "-")))
            base, head = base + (sign != "+"), head + (sign != "-")
    return lines
