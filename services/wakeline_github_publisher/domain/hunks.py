"""Which lines of a file its patch shows. GitHub accepts a comment on those alone."""

import re
from collections.abc import Sequence

from wakeline.publisher.v1.assessment_pb2 import SIDE_BASE, Side

# `^` matches only after "\n". A form feed, U+2028 or a lone "\r" is content, as it is to git.
_HEADER = re.compile(r"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", re.MULTILINE | re.ASCII)


def shown_lines(patch: str, side: Side.ValueType) -> list[range]:
    """One range for each hunk that has lines on that side."""
    hunks = []
    for header in _HEADER.finditer(patch):
        start, length = header.group(1, 2) if side == SIDE_BASE else header.group(3, 4)
        hunks.append(range(int(start), int(start) + int(length or 1)))
    return [hunk for hunk in hunks if hunk]


def nearest(hunks: Sequence[range], line: int, count: int = 3) -> str:
    closest = sorted(hunks, key=lambda hunk: max(hunk.start - line, line - hunk[-1]))[:count]
    return ", ".join(f"{hunk.start}-{hunk[-1]}" for hunk in sorted(closest, key=lambda hunk: hunk.start))
