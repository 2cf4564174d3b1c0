"""Parses the hunks of a file's patch. GitHub accepts inline comments only on the lines that a hunk shows."""

import bisect
import itertools
import re
from collections import deque
from collections.abc import Iterator, Mapping, Sequence

from wakeline._ids_and_utf8 import cut
from wakeline.publisher.v1.assessment_pb2 import SIDE_BASE, DiffExcerpt, DiffLine, Finding
from wakeline_github_publisher.entities.pull_request import HUNK_HEADER

# The excerpts of 300 findings must fit beside the largest assessment, within gRPC's default limit.
_EXCERPT_LINES = 15
LINE_BYTES = 160
_CONTEXT_LINES = 3


def shown_lines(patch: str, *, at_base: bool) -> list[range]:
    """Returns the line numbers that a patch shows on the base or head side, as one range for each hunk."""
    hunks = []
    for header in HUNK_HEADER.finditer(patch):
        start, length = header.group(1, 2) if at_base else header.group(3, 4)
        hunks.append(range(int(start), int(start) + int(length or 1)))
    return [hunk for hunk in hunks if hunk]


def side_lines(patch: str, *, at_base: bool) -> dict[int, str]:
    """Returns the text of the lines that a patch shows on the base or head side, by their numbers."""
    lines = (line for _, hunk in parse_hunks(patch) for line in hunk)
    return {number: text for base, head, text in lines if (number := base if at_base else head)}


def nearest(hunks: Sequence[range], line: int, count: int = 3) -> str:
    closest = sorted(hunks, key=lambda hunk: max(hunk.start - line, line - hunk[-1]))[:count]
    return ", ".join(f"{hunk.start}-{hunk[-1]}" for hunk in sorted(closest, key=lambda hunk: hunk.start))


def excerpt(patch: str, finding: Finding) -> DiffExcerpt:
    """Returns a finding's lines of the patch with a little context, or nothing if the patch does not show them."""
    at_base = finding.side == SIDE_BASE
    for header, lines in parse_hunks(patch):
        if any(finding.line in hunk for hunk in shown_lines(header[0], at_base=at_base)):
            leading: deque[tuple[int, int, str]] = deque(maxlen=_EXCERPT_LINES - _CONTEXT_LINES)
            for line in lines:
                leading.append(line)
                if line[0 if at_base else 1] == finding.line:
                    break
            numbers = [line[0 if at_base else 1] for line in leading]
            first = finding.start_line or finding.line
            start = max(numbers.index(first) - _CONTEXT_LINES, 0) if first in numbers else 0
            shown = [*list(leading)[start:], *itertools.islice(lines, _CONTEXT_LINES)]
            return _excerpt_of(shown)
    return DiffExcerpt()


def excerpt_range(finding: Finding) -> range:
    """Returns the line numbers of an excerpt that is taken from the file. Some may be outside the file."""
    stop = finding.line + _CONTEXT_LINES + 1
    return range(max((finding.start_line or finding.line) - _CONTEXT_LINES, stop - _EXCERPT_LINES), stop)


def file_excerpt(patch: str, texts: Mapping[int, str], *, at_base: bool) -> DiffExcerpt:
    """Returns lines of one version of a file as an excerpt, using the patch to number them on the other side too."""
    own, other = (0, 1) if at_base else (1, 0)
    shown = [line[:2] for _, lines in parse_hunks(patch) for line in lines]
    # The lines that the patch shows on one side alone.
    only_own, only_other = (sorted(line[a] for line in shown if not line[b]) for a, b in ((own, other), (other, own)))
    numbered = []
    for number, text in texts.items():
        counterpart = 0
        if number not in only_own:
            counterpart = number - bisect.bisect(only_own, number)
            for skipped in only_other:
                counterpart += skipped <= counterpart
        numbered.append((number, counterpart, text) if at_base else (counterpart, number, text))
    return _excerpt_of(numbered)


def _excerpt_of(lines: Sequence[tuple[int, int, str]]) -> DiffExcerpt:
    return DiffExcerpt(
        lines=[DiffLine(base_line=base, head_line=head, text=cut(text, LINE_BYTES)) for base, head, text in lines]
    )


def parse_hunks(patch: str) -> Iterator[tuple[re.Match[str], Iterator[tuple[int, int, str]]]]:
    """Yields each hunk's header, and an iterator that parses its lines."""
    for header, following in itertools.pairwise([*HUNK_HEADER.finditer(patch), None]):
        if header:
            yield header, _lines(patch, header, following.start() if following else len(patch))


def _lines(patch: str, header: re.Match[str], end: int) -> Iterator[tuple[int, int, str]]:
    """Yields each line of a hunk as (base line number, head line number, text). A missing number is 0."""
    base, head = int(header[1]), int(header[3])
    for line in patch[header.end() : end].split("\n")[1:]:
        in_base, in_head = line.startswith((" ", "-")), line.startswith((" ", "+"))
        if in_base or in_head:
            yield base * in_base, head * in_head, line[1:].removesuffix("\r")
            base, head = base + in_base, head + in_head
