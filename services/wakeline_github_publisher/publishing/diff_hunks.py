"""Parses the hunks of a file's patch. GitHub accepts inline comments only on the lines that a hunk shows."""

import itertools
import re
from collections import deque
from collections.abc import Iterator, Sequence

from wakeline._ids_and_utf8 import cut
from wakeline.publisher.v1.assessment_pb2 import SIDE_BASE, DiffExcerpt, DiffLine, Finding, Side

# `^` matches only after "\n". A form feed, U+2028 or a lone "\r" is content, as it is to git.
_HEADER = re.compile(r"^@@ -(\d{1,9})(?:,(\d{1,9}))? \+(\d{1,9})(?:,(\d{1,9}))? @@", re.MULTILINE | re.ASCII)
# The excerpts of 300 findings must fit beside the largest assessment, within gRPC's default limit.
_EXCERPT_LINES = 15
LINE_BYTES = 160
_CONTEXT_LINES = 3


def shown_lines(patch: str, side: Side.ValueType) -> list[range]:
    """Returns the line numbers that a patch shows on the base or head side, as one range for each hunk."""
    hunks = []
    for header in _HEADER.finditer(patch):
        start, length = header.group(1, 2) if side == SIDE_BASE else header.group(3, 4)
        hunks.append(range(int(start), int(start) + int(length or 1)))
    return [hunk for hunk in hunks if hunk]


def nearest(hunks: Sequence[range], line: int, count: int = 3) -> str:
    closest = sorted(hunks, key=lambda hunk: max(hunk.start - line, line - hunk[-1]))[:count]
    return ", ".join(f"{hunk.start}-{hunk[-1]}" for hunk in sorted(closest, key=lambda hunk: hunk.start))


def excerpt(patch: str, finding: Finding) -> DiffExcerpt:
    """Returns a finding's lines of the patch with a little context, or nothing if the patch does not show them."""
    at_base = finding.side == SIDE_BASE
    for header, following in itertools.pairwise([*_HEADER.finditer(patch), None]):
        if header and any(finding.line in hunk for hunk in shown_lines(header[0], finding.side)):
            lines = _lines(patch[header.end() : following.start() if following else None], header)
            leading: deque[tuple[int, int, str]] = deque(maxlen=_EXCERPT_LINES - _CONTEXT_LINES)
            for line in lines:
                leading.append(line)
                if line[0 if at_base else 1] == finding.line:
                    break
            numbers = [line[0 if at_base else 1] for line in leading]
            first = finding.start_line or finding.line
            start = max(numbers.index(first) - _CONTEXT_LINES, 0) if first in numbers else 0
            shown = [*list(leading)[start:], *itertools.islice(lines, _CONTEXT_LINES)]
            return DiffExcerpt(
                lines=[
                    DiffLine(base_line=base, head_line=head, text=cut(text, LINE_BYTES)) for base, head, text in shown
                ]
            )
    return DiffExcerpt()


def _lines(hunk: str, header: re.Match[str]) -> Iterator[tuple[int, int, str]]:
    """Yields each line of a hunk as (base line number, head line number, text). A missing number is 0."""
    base, head = int(header[1]), int(header[3])
    for line in hunk.split("\n")[1:]:
        in_base, in_head = line.startswith((" ", "-")), line.startswith((" ", "+"))
        if in_base or in_head:
            yield base * in_base, head * in_head, line[1:].removesuffix("\r")
            base, head = base + in_base, head + in_head
