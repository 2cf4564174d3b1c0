"""Finds a finding's lines in the messages that a model was sent, in whatever form its agent showed the code."""

import bisect
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from wakeline import FindingExplanation, ModelInput
from wakeline._chat_messages import parsed, pieces_of, role_of
from wakeline.publisher.v1.assessment_pb2 import SIDE_BASE, DiffExcerpt, Finding

_CONTEXT_LINES = 6
_MAX_LINE_CHARS = 400
# Lines of the other side of a diff may stand between two flagged lines.
_MAX_GAP = 40
_MAX_CANDIDATES = 500
_MAX_JSON_DEPTH = 12
# An excerpt's line of nearly this size may have been truncated.
_TRUNCATED_BYTES = 157
# What agents put before a line of code, without its whitespace: `+`, `12`, `+12|`, `12:+`, and so on.
_PREFIX = re.compile(r"(?P<sign>[+-]?)(?P<number>[0-9]{0,9})[|:│→-]?[+-]?")


class SeenLine(NamedTuple):
    text: str
    is_flagged: bool


@dataclass(frozen=True, slots=True)
class Sighting:
    """The place in a model's input that shows a finding's lines."""

    # Words for the message, such as "its prompt".
    source: str
    lines: Sequence[SeenLine]


class _Text(NamedTuple):
    source: str
    text: str
    # The file that the text is of, if the JSON around it or the tool call before it names one.
    about: str


@dataclass(frozen=True, slots=True)
class _Code:
    """A line of an excerpt, prepared for comparison with a line of a message."""

    number: int
    squeezed: str
    is_partial: bool
    path: str

    def prefix_in(self, line: str) -> re.Match[str] | None:
        """Returns what precedes this code in the line, or None if the line shows other code."""
        squeezed = "".join(line[: 4 * _MAX_LINE_CHARS].split())
        # A list of uses, or a search, may name the file on every line.
        for label in (f"-{self.path}:", f"{self.path}:"):
            squeezed = squeezed.removeprefix(label)
        if self.is_partial:
            start = squeezed.find(self.squeezed)
        else:
            start = len(squeezed) - len(self.squeezed) if squeezed.endswith(self.squeezed) else -1
        return _PREFIX.fullmatch(squeezed, 0, start) if start >= 0 else None


def find(sent: ModelInput, explained: FindingExplanation) -> Sighting | None:
    """Returns the best view of the finding's lines in what a model was sent, or None if that does not show them."""
    finding = explained.finding
    codes = _codes(finding, explained.review.excerpts[finding.key])
    flagged = [code for code in codes if (finding.start_line or finding.line) <= code.number <= finding.line]
    if not flagged:
        return None
    anchor = max(flagged, key=lambda code: len(code.squeezed))
    best: tuple[tuple[int, ...], str, list[str], int] | None = None
    for text in _texts(sent.messages):
        lines, names_file = text.text.split("\n"), finding.path in text.about
        found = ((index, prefix) for index, line in enumerate(lines) if (prefix := anchor.prefix_in(line)))
        naming = [index for index, line in enumerate(lines) if finding.path in line]
        for index, prefix in itertools.islice(found, _MAX_CANDIDATES):
            if prefix["sign"] == ("+" if finding.side == SIDE_BASE else "-"):
                continue
            nearby = lines[max(index - len(codes), 0) : index + len(codes)]
            neighbours = sum(any(map(code.prefix_in, nearby)) for code in codes)
            times_named = bisect.bisect_right(naming, index)
            is_named, since_named = names_file or times_named > 0, index - naming[times_named - 1] if times_named else 0
            # The same line may be in another file, so either the path or most of the excerpt must agree.
            if is_named or 2 * neighbours > max(len(codes), 2):
                score = (is_named, prefix["number"] == str(anchor.number), neighbours, -since_named)
                if best is None or score > best[0]:
                    best = score, text.source, lines, index
    return Sighting(best[1], _around(best[2], best[3], anchor, flagged)) if best else None


def _codes(finding: Finding, excerpt: DiffExcerpt) -> list[_Code]:
    codes = []
    for line in excerpt.lines:
        number = line.base_line if finding.side == SIDE_BASE else line.head_line
        known, redacted, _ = line.text.partition("[redacted]")
        if number and (squeezed := "".join(known.split())):
            is_partial = bool(redacted) or len(line.text.encode()) >= _TRUNCATED_BYTES
            codes.append(_Code(number, squeezed, is_partial, finding.path))
    return codes


def _around(lines: Sequence[str], index: int, anchor: _Code, flagged: Sequence[_Code]) -> list[SeenLine]:
    marked, position = {index}, flagged.index(anchor)
    for step, codes in ((-1, flagged[:position][::-1]), (1, flagged[position + 1 :])):
        last = index
        for code in codes:
            following = range(last + step, last + step * _MAX_GAP, step)
            last = next((n for n in following if 0 <= n < len(lines) and code.prefix_in(lines[n])), last)
            marked.add(last)
    shown = range(max(min(marked) - _CONTEXT_LINES, 0), min(max(marked) + _CONTEXT_LINES + 1, len(lines)))
    return [SeenLine(_shortened(lines[number]), number in marked) for number in shown]


def _shortened(line: str) -> str:
    return line.removesuffix("\r") if len(line) <= _MAX_LINE_CHARS else f"{line[:_MAX_LINE_CHARS]}…"


def _texts(messages: Sequence[Any]) -> Iterator[_Text]:
    """Yields the texts that the model was given. Its own words are left out, since they quote the code too."""
    calls = ""
    for message in messages:
        role, pieces = role_of(message), pieces_of(message)
        calls = " ".join(piece.text for piece in pieces if piece.kind == "tool call") or calls
        for piece in pieces:
            is_result = piece.kind == "tool result" or role == "tool"
            if is_result or (role != "assistant" and piece.kind in ("text", "other")):
                source = "a tool's result" if is_result else "its prompt"
                for text, about in _strings(piece.text, calls if is_result else "", _MAX_JSON_DEPTH):
                    yield _Text(source, text, about)


def _strings(value: object, about: str, depth: int) -> Iterator[tuple[str, str]]:
    """Yields the strings inside a value that may be JSON, or JSON within JSON, each with the nearest `path`."""
    if isinstance(value, str):
        inner = parsed(value) if depth and value.lstrip().startswith(("{", "[")) else value
        if isinstance(inner, str):
            yield value, about
            return
        value = inner
    if isinstance(value, dict):
        about = value["path"] if isinstance(value.get("path"), str) else about
        value = list(value.values())
    if isinstance(value, list) and depth:
        for item in value:
            yield from _strings(item, about, depth - 1)
