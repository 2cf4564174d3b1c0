"""Validates that an inline review comment is on a line of the diff, and tracks that line across pushes.

This module deliberately shares no code with the publisher, because a shared bug would pass every test.
"""

import re
from dataclasses import dataclass

from wakeline_sandbox.github.errors import Unprocessable
from wakeline_sandbox.github.git_objects import FileDiff
from wakeline_sandbox.github.records import Anchor, Side

_HUNK_HEADER = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)(?:,\d+)? @@")


@dataclass(frozen=True)
class _DiffLine:
    position: int
    """The line's row number in the patch, where the first hunk header is row 0."""
    hunk: int
    """The row number of the header of the hunk that contains the line."""


class Anchors:
    """The lines of one file's diff that an inline comment can be attached to."""

    def __init__(self, file: FileDiff) -> None:
        self._path = file.path
        self._rows = file.patch.split("\n") if file.patch else []
        self._lines: dict[tuple[Side, int], _DiffLine] = {}
        hunk = left = right = 0
        for position, row in enumerate(self._rows):
            if header := _HUNK_HEADER.match(row):
                hunk, left, right = position, int(header[1]), int(header[2])
            if row.startswith((" ", "+")):
                self._lines["RIGHT", right] = _DiffLine(position, hunk)
                right += 1
            if row.startswith((" ", "-")):
                self._lines["LEFT", left] = _DiffLine(position, hunk)
                left += 1

    def at_line(self, line: int, side: Side, start_line: int | None, start_side: Side | None) -> Anchor:
        end = self._lines.get((side, line))
        if end is None:
            raise Unprocessable("Line could not be resolved")
        if start_line is None:
            start_side = None
        else:
            start_side = start_side or side
            start = self._lines.get((start_side, start_line))
            if start is None or start.hunk != end.hunk:
                raise Unprocessable("Pull request review thread start line must be part of the same hunk")
            if start.position >= end.position:
                raise Unprocessable("Pull request review thread start line must precede the end line")
        diff_hunk = "\n".join(self._rows[end.hunk : end.position + 1])
        return Anchor(self._path, line, side, start_line, start_side, end.position, diff_hunk)

    def at_position(self, position: int) -> Anchor:
        for (side, line), place in self._lines.items():
            if place.position == position:
                return self.at_line(line, side, None, None)
        raise Unprocessable("Position could not be resolved")


def track_line(line: int, change: FileDiff | None) -> int | None:
    """Returns a line's number after a later change to its file, or None if the line changed or there is no patch."""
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
