"""Shapes the hunks that a reviewer sees: widens them towards their functions, and abridges a deleted file."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from wakeline.publisher.v1 import review_context_pb2 as pb
from wakeline.publisher.v1.assessment_pb2 import DiffLine
from wakeline_github_publisher.review_context import patches
from wakeline_github_publisher.review_context.outline import Definition, Kind, Outline
from wakeline_github_publisher.review_context.patches import Line

MAX_DELETED_LINES = 25

_OPENING_LINES = 10
_MAX_HEADING_CHARACTERS = 120
# A line this long is data, and costs more than it tells.
_MAX_ADDED_CHARACTERS = 400


class Reach(NamedTuple):
    """How many lines a hunk may gain to show the start and the end of its function."""

    before: int
    after: int


def reach_for(patch_bytes: int) -> Reach:
    """Returns the reach for a whole change. A large one has many hunks, and less room to spare."""
    return Reach(before=20, after=8) if patch_bytes < 16_000 else Reach(before=8, after=3)


def widened(lines: Sequence[Line], head: Outline, reach: Reach) -> list[Line]:
    """Adds unchanged lines around each hunk, where that is enough to reach the function's first or last line."""
    runs = list(patches.runs(lines))
    result: list[Line] = []
    for index, run in enumerate(runs):
        first, last = run[0], run[-1]
        changed = [number for number in _head_positions(run) if number]
        if changed and not first.is_change and (function := _function(head, changed[0])):
            start = max(function.line, result[-1].head + 1 if result else 1)
            if first.head - start <= reach.before:
                result += _unchanged(head, range(start, first.head), first)
        result += run
        if changed and not last.is_change and (function := _function(head, changed[-1])):
            end = min(head.end(function), runs[index + 1][0].head - 1 if index + 1 < len(runs) else len(head.lines))
            if end - last.head <= reach.after:
                result += _unchanged(head, range(last.head + 1, end + 1), last)
    return result


def abridged(path: str, lines: Sequence[Line]) -> list[Line]:
    """Returns the gist of a deleted file: the first lines of its definitions, or else its opening lines."""
    outline = Outline(path, [line.text for line in lines])
    defining = [line for number, line in enumerate(lines, 1) if outline.definition(number)]
    return defining[:MAX_DELETED_LINES] or list(lines[:_OPENING_LINES])


def hunks(lines: Sequence[Line], head: Outline | None) -> Iterator[pb.Hunk]:
    for run in patches.runs(lines):
        shown = [DiffLine(base_line=line.base, head_line=line.head, text=line.text) for line in run]
        yield pb.Hunk(heading=_heading(run, head) if head else "", lines=shown)


def _heading(run: Sequence[Line], head: Outline) -> str:
    # A blank line between two definitions is nested under the first, so each definition's end is checked too.
    enclosing = (each for number in _head_positions(run) for each in head.enclosing(number) if number <= head.end(each))
    above = next((each for each in enclosing if each.line < run[0].head), None)
    return head.lines[above.line - 1].strip()[:_MAX_HEADING_CHARACTERS] if above else ""


def _head_positions(run: Sequence[Line]) -> Iterator[int]:
    """Yields the head line of each change that is not blank. A removed line is placed at the line before it."""
    position = 0
    for line in run:
        position = line.head or position
        if line.is_change and line.text.strip():
            yield position


def _function(head: Outline, number: int) -> Definition | None:
    found = (each for each in head.enclosing(number) if each.kind is Kind.FUNCTION and number <= head.end(each))
    return next(found, None)


def _unchanged(head: Outline, numbers: range, beside: Line) -> list[Line]:
    lines = [Line(number + beside.base - beside.head, number, head.lines[number - 1]) for number in numbers]
    return lines if all(len(line.text) <= _MAX_ADDED_CHARACTERS for line in lines) else []
