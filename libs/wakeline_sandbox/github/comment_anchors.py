"""Decides whether an inline comment lies in a diff.

It shares no code with the publisher on purpose: a mistake that both made would pass every test.
"""

import re
from dataclasses import dataclass

from wakeline_sandbox.github.diffs import FileDiff
from wakeline_sandbox.github.errors import Unprocessable
from wakeline_sandbox.github.records import Anchor, Side

_HUNK_HEADER = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)(?:,\d+)? @@")


@dataclass(frozen=True)
class _Place:
    position: int
    """Counts rows of the patch, from its first hunk header at 0."""
    hunk: int
    """The position of its hunk's header."""


class Anchors:
    """The places in one file's diff that can take a comment."""

    def __init__(self, file: FileDiff) -> None:
        self._path = file.path
        self._rows = file.patch.split("\n") if file.patch else []
        self._places: dict[tuple[Side, int], _Place] = {}
        hunk = left = right = 0
        for position, row in enumerate(self._rows):
            if header := _HUNK_HEADER.match(row):
                hunk, left, right = position, int(header[1]), int(header[2])
            if row.startswith((" ", "+")):
                self._places["RIGHT", right] = _Place(position, hunk)
                right += 1
            if row.startswith((" ", "-")):
                self._places["LEFT", left] = _Place(position, hunk)
                left += 1

    def at_line(self, line: int, side: Side, start_line: int | None, start_side: Side | None) -> Anchor:
        end = self._places.get((side, line))
        if end is None:
            raise Unprocessable("Line could not be resolved")
        if start_line is None:
            start_side = None
        else:
            start_side = start_side or side
            start = self._places.get((start_side, start_line))
            if start is None or start.hunk != end.hunk:
                raise Unprocessable("Pull request review thread start line must be part of the same hunk")
            if start.position >= end.position:
                raise Unprocessable("Pull request review thread start line must precede the end line")
        diff_hunk = "\n".join(self._rows[end.hunk : end.position + 1])
        return Anchor(self._path, line, side, start_line, start_side, end.position, diff_hunk)

    def at_position(self, position: int) -> Anchor:
        for (side, line), place in self._places.items():
            if place.position == position:
                return self.at_line(line, side, None, None)
        raise Unprocessable("Position could not be resolved")


def follow(line: int, change: FileDiff | None) -> int | None:
    """Says where a line is after a later change to its file. `None` if it was changed, or nobody can tell."""
    if change is None or not (change.additions or change.deletions):
        return line
    if change.patch is None:
        return None
    left = right = 1
    for row in change.patch.split("\n"):
        if header := _HUNK_HEADER.match(row):
            if int(header[1]) > line:
                break
            left, right = int(header[1]), int(header[2])
        elif row.startswith("+"):
            right += 1
        elif row.startswith((" ", "-")):
            if left == line:
                return right if row.startswith(" ") else None
            left, right = left + 1, right + row.startswith(" ")
    return line + right - left
