"""Parses, writes, reverses and computes the patches that a reviewer is shown."""

import difflib
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from wakeline_github_publisher.publishing import diff_hunks

# Comparing two texts takes quadratic time or worse in the lines between their first and last difference.
MAX_COMPARED_LINES = 2000

_CONTEXT_LINES = 3
_LINE_WITH_ENDING = re.compile(r"[^\n]*\n|[^\n]+")

# Some or all of a file's lines, each with its number.
NumberedLines = Sequence[tuple[int, str]]


class Line(NamedTuple):
    """A line of a patch. An added line has no base number, and a removed line has no head number."""

    base: int
    head: int
    text: str

    @property
    def is_change(self) -> bool:
        return not (self.base and self.head)


def parse(patch: str) -> list[Line]:
    return [Line(*line) for _, lines in diff_hunks.parse_hunks(patch) for line in lines]


def runs(lines: Iterable[Line]) -> Iterator[list[Line]]:
    """Splits lines into hunks, wherever their numbers jump."""
    run: list[Line] = []
    base = head = 0
    for line in lines:
        if (base and line.base not in (0, base + 1)) or (head and line.head not in (0, head + 1)):
            yield run
            run, base, head = [], 0, 0
        run.append(line)
        base, head = line.base or base, line.head or head
    if run:
        yield run


def write(lines: Iterable[Line]) -> str:
    rows = []
    for run in runs(lines):
        bases, heads = [line.base for line in run if line.base], [line.head for line in run if line.head]
        rows.append(f"@@ -{min(bases, default=0)},{len(bases)} +{min(heads, default=0)},{len(heads)} @@")
        rows += [("+" if not line.base else " " if line.head else "-") + line.text for line in run]
    return "\n".join(rows)


def reverse(patch: str, head: str) -> str:
    """Returns the exact text that GitHub's patch turned into `head`, line endings included."""
    head_lines, base_lines, taken = _LINE_WITH_ENDING.findall(head), [], 0
    headers = (header for header, _ in diff_hunks.parse_hunks(patch))
    previous = ""
    for row in patch.split("\n"):
        if row.startswith("@@ -") and (header := next(headers, None)):
            start, count = int(header[3]), int(header[4] or 1)
            # A hunk with no lines on one side is numbered by the line before it.
            first = start - bool(count)
            base_lines += head_lines[taken:first]
            taken = first + count
        elif row.startswith((" ", "-")):
            base_lines.append(f"{row[1:]}\n")
        elif row.startswith("\\") and previous.startswith((" ", "-")):
            base_lines[-1] = base_lines[-1].removesuffix("\n")
        previous = row
    return "".join(base_lines + head_lines[taken:])


def compare(base: NumberedLines, head: NumberedLines) -> list[Line] | None:
    """Returns the diff of two versions with a little context, or None if they differ over too many lines."""
    old, new = [text for _, text in base], [text for _, text in head]
    same_start = _common_length(old, new)
    same_end = _common_length(old[same_start:][::-1], new[same_start:][::-1])
    start, spare = max(same_start - _CONTEXT_LINES, 0), max(same_end - _CONTEXT_LINES, 0)
    old, new = old[start : len(old) - spare], new[start : len(new) - spare]
    if old and new and max(len(old), len(new)) > MAX_COMPARED_LINES:
        return None
    lines = []
    for group in difflib.SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT_LINES):
        for tag, old_from, old_to, new_from, new_to in group:
            before, after = base[start + old_from : start + old_to], head[start + new_from : start + new_to]
            if tag == "equal":
                lines += [Line(number, *line) for (number, _), line in zip(before, after, strict=True)]
            else:
                lines += [Line(number, 0, text) for number, text in before] + [Line(0, *line) for line in after]
    return lines


def _common_length(first: Sequence[str], second: Sequence[str]) -> int:
    differing = (index for index, (one, other) in enumerate(zip(first, second, strict=False)) if one != other)
    return next(differing, min(len(first), len(second)))
