"""Tells whether the code around a finding has changed, wherever in its file that code has moved."""

from wakeline._ids_and_utf8 import cut
from wakeline.publisher.v1.assessment_pb2 import SIDE_BASE, DiffExcerpt, Finding

# An excerpt's line of about this length may have been truncated.
_LONG_LINE_BYTES = 150
_REDACTED = "[redacted]"


def code_of(excerpt: DiffExcerpt) -> str:
    """Returns the lines that the reviewed commit has at and around a finding."""
    return "\n".join(line.text for line in excerpt.lines if line.head_line)


def has_changed(finding: Finding, text: str | None) -> bool:
    """Compares a finding's `quote`, which is from `code_of`, with its file's later text. None means no such file."""
    if not finding.quote.strip():
        # Either the finding is about a deleted file, or no line of its file is known.
        return bool(text) if finding.side == SIDE_BASE else text is None
    wanted = [line.rstrip() for line in finding.quote.split("\n")]
    lines = [line.rstrip() for line in (text or "").split("\n")]
    starts = range(len(lines) - len(wanted) + 1)
    return not any(all(_is_same(old, lines[start + index]) for index, old in enumerate(wanted)) for start in starts)


def _is_same(stored: str, line: str) -> bool:
    """Compares a line with its stored form, which may be truncated and may have had secrets removed."""
    is_long = cut(stored, _LONG_LINE_BYTES) != stored
    if _REDACTED in stored:
        start, *_, end = stored.split(_REDACTED)
        return line.startswith(start) and (is_long or line.endswith(end))
    return line.startswith(stored) if is_long else line == stored
