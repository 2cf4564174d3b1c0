"""Checks that a finding is on the lines that it means, corrects it from its quote, and links it to those lines."""

import itertools
import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from urllib.parse import quote

from wakeline._ids_and_utf8 import cut
from wakeline.publisher.v1.assessment_pb2 import SIDE_BASE, DiffExcerpt, Finding
from wakeline_github_publisher.entities.source_text import SourceText
from wakeline_github_publisher.publishing import diff_hunks
from wakeline_github_publisher.publishing.quote_search import Match, QuoteSearch, has_prefix, indentation
from wakeline_github_publisher.publishing.redaction import redacted_lines, redacted_patch, show_suggestion_as_code
from wakeline_wording.safe_markdown import without_suggestions

# A quote that occurs several times means the one within `_NEAR` lines of its number, if no other is within `_FAR`.
_NEAR, _FAR = 3, 10
_MAX_QUOTE_BYTES = 12_000
_MAX_ECHOED_BYTES = 600
# A private key is recognized by its first line, which may be this far above an excerpt.
_SECRET_LINES = 60
# GitHub renders these formats, and ignores a line anchor unless it is asked for the source.
_RENDERED = {".md", ".markdown", ".mdx", ".rst", ".adoc", ".asciidoc", ".org", ".csv", ".tsv", ".ipynb", ".svg"}
_NUMBERED = re.compile(r"[+-]?\d{1,9}\|")
_WRONG_ENCODING = "The file is not UTF-8, so committing this change from GitHub would corrupt it. Apply it by hand:"
_LOST_CHARACTERS = "The suggested change has characters that could not be read, so it cannot be committed as it is:"


class Misplaced(Exception):
    """A finding's lines are wrong and cannot be corrected. The message tells the agent what to change."""


class FileVersion:
    """What is known of a file at the base or the head: the lines of its patch, and its whole text if that was read."""

    def __init__(self, patch: str, *, at_base: bool, source: SourceText | None = None, unread: str = "") -> None:
        """`unread` says why the text could not be read, if that was tried."""
        self._patch = patch
        self._at_base = at_base
        self._source = source
        self._unread = unread
        self._hunks = diff_hunks.shown_lines(patch, at_base=at_base)

    def confirms(self, finding: Finding) -> bool:
        """Returns whether the patch alone settles a finding, so that the file need not be read."""
        if _suggests(finding) or not self._shows(_pointed_at(finding)):
            return False
        return not finding.quote or any(_is_at(match, finding) for match in self._matches(finding))

    def holds(self, finding: Finding) -> bool:
        return bool(self._matches(finding))

    def anchor(self, finding: Finding) -> None:
        """Corrects the finding in place, or raises `Misplaced`."""
        claimed = _claimed(finding)
        lines = self._quoted_lines(finding) if finding.quote else claimed
        if not (lines and lines.start in self._lines and lines[-1] in self._lines):
            raise Misplaced(self._no_such_lines(finding))
        if lines != claimed:
            finding.start_line, finding.line = lines.start * (len(lines) > 1), lines[-1]
        finding.outside_diff = not self._shows(lines)
        if self._source and self._source.encoding:
            show_suggestion_as_code(finding, _WRONG_ENCODING)
        elif "\ufffd" in finding.suggestion and not (self._source and "\ufffd" in self._source.text):
            show_suggestion_as_code(finding, _LOST_CHARACTERS)

    def excerpt(self, finding: Finding) -> DiffExcerpt:
        """Returns the lines around an anchored finding, without their secrets."""
        if not finding.outside_diff:
            return diff_hunks.excerpt(self._redacted_patch, finding)
        shown = diff_hunks.excerpt_range(finding)
        numbers = [n for n in range(shown.start - _SECRET_LINES, shown.stop + _SECRET_LINES) if n in self._lines]
        texts = dict(zip(numbers, redacted_lines([self._lines[number] for number in numbers]), strict=True))
        return diff_hunks.file_excerpt(self._patch, {n: texts[n] for n in shown if n in texts}, at_base=self._at_base)

    @cached_property
    def _lines(self) -> Mapping[int, str]:
        if self._source is None:
            return diff_hunks.side_lines(self._patch, at_base=self._at_base)
        lines = self._source.text.removesuffix("\n").split("\n")
        return {number: line.removesuffix("\r") for number, line in enumerate(lines, 1)}

    @cached_property
    def _search(self) -> QuoteSearch:
        return QuoteSearch(self._lines)

    @cached_property
    def _redacted_patch(self) -> str:
        return redacted_patch(self._patch)

    def _shows(self, lines: range) -> bool:
        return bool(lines) and any(lines.start in hunk and lines[-1] in hunk for hunk in self._hunks)

    def _matches(self, finding: Finding) -> list[Match]:
        return self._search.find(finding.quote, at_base=self._at_base)

    def _quoted_lines(self, finding: Finding) -> range:
        """Returns the lines that a finding with a quote is about, and replaces the quote with the file's own text."""
        claimed, match = _claimed(finding), self._meant(finding)
        actual = [self._lines[number] for number in match.lines]
        # Blank lines at the ends of a range are easily left out of its quote.
        is_exact = _lies_in(match, claimed) and all(
            number in match.lines or not self._lines.get(number, "?").strip() for number in claimed
        )
        if _suggests(finding):
            sizes = (0, len(claimed) * is_exact, len(match.lines), len(match.reading.lines))
            _check_replacement(finding, match, actual, same_size=len(claimed) in sizes)
        if match.is_whole and len(text := "\n".join(actual)) <= _MAX_QUOTE_BYTES:
            finding.quote = text
        if not claimed:
            return self._with_quoted_blank_lines(match)
        return claimed if _lies_in(match, claimed) and claimed[-1] in self._lines else match.lines

    def _with_quoted_blank_lines(self, match: Match) -> range:
        """Extends a match by the blank lines that both the quote and the file have at its ends."""

        def count(quoted: Iterable[str], numbers: Iterable[int]) -> int:
            pairs = (line + self._lines.get(number, "?") for line, number in zip(quoted, numbers, strict=False))
            return len(list(itertools.takewhile(lambda both: not both.strip(), pairs)))

        start, stop, quoted = match.lines.start, match.lines.stop, match.reading.lines
        return range(
            start - count(quoted, range(start - 1, 0, -1)), stop + count(reversed(quoted), itertools.count(stop))
        )

    def _meant(self, finding: Finding) -> Match:
        claimed, matches = _pointed_at(finding), self._matches(finding)
        if not matches:
            raise Misplaced(self._not_found(finding))
        at_claimed = [each for each in matches if _is_at(each, finding)]
        # Closing brackets on neighbouring lines differ only in their indentation.
        near = [each for each in matches if _distance(each, claimed) <= _NEAR]
        exact = [each for each in near if self._is_indented_alike(each)]
        if len(exact) == 1:
            return exact[0]
        if at_claimed:
            return next((each for each in at_claimed if each.lines == claimed), at_claimed[-1])
        matches = [each for each in matches if each.is_whole] or matches
        nearest, *others = sorted(matches, key=lambda each: _distance(each, claimed))
        if not others or (_distance(nearest, claimed) <= _NEAR and _distance(others[0], claimed) > _FAR):
            return nearest
        places = ", ".join(_name(each.lines) for each in sorted([nearest, *others[:4]], key=lambda m: m.lines.start))
        raise Misplaced(
            f"quotes code that {finding.path} has in {len(matches)} places, such as {places}."
            " Give the number of the one that you mean, or quote more lines"
        )

    def _is_indented_alike(self, match: Match) -> bool:
        quoted = indentation(match.reading.code[0])
        return match.is_whole and bool(quoted) and quoted == indentation(self._lines[match.lines.start])

    def _not_found(self, finding: Finding) -> str:
        claimed = _claimed(finding) or _pointed_at(finding, length=len(finding.quote.strip().split("\n")))
        where = f"the diff of {finding.path}" if self._source is None else finding.path
        side = " before the change" if self._at_base else ""
        there = [self._lines[number] for number in claimed[:20] if number in self._lines]
        found = f" At {_name(claimed)} it has {_echo(there)}." if there else ""
        unread = f" The rest cannot be read. {self._unread}" if self._unread else ""
        return f"quotes code that is not in {where}{side}.{found}{unread} Copy consecutive lines exactly"

    def _no_such_lines(self, finding: Finding) -> str:
        claimed = _claimed(finding)
        if not claimed:
            return "has no line. Give `line`, and `quote` the code that is there"
        if self._source:
            return f"is on {_name(claimed)} of {finding.path}, which ends at line {len(self._lines)}"
        shown = f"The diff shows lines {diff_hunks.nearest(self._hunks, finding.line)}. Use one of them, or say"
        return (
            f"is on {_name(claimed)} of {finding.path}, which cannot be read. {self._unread}"
            f" {shown if self._hunks else 'Say'} it in the summary instead"
        )


def permalink(repository_url: str, commit: str, path: str, finding: Finding) -> str:
    lines = _claimed(finding)
    plain = "?plain=1" if posixpath.splitext(path)[1].lower() in _RENDERED else ""
    anchor = f"L{lines.start}-L{lines[-1]}" if len(lines) > 1 else f"L{lines.start}"
    return f"{repository_url}/blob/{commit}/{quote(path)}{plain}#{anchor}"


def may_mean_the_base(finding: Finding) -> bool:
    """Returns whether to look for a finding's quote in the base version too, in case its author forgot `side`."""
    return bool(finding.quote) and finding.side != SIDE_BASE and not _suggests(finding)


def _check_replacement(finding: Finding, match: Match, actual: Sequence[str], *, same_size: bool) -> None:
    """Refuses a suggestion unless it is clear that it replaces the matched lines, all of them and no others."""
    if not match.is_whole:
        raise Misplaced(
            f"quotes part of {_name(match.lines)}, but a suggestion replaces whole lines."
            f" Quote {_echo(actual)}, and suggest what should replace all of that"
        )
    if not same_size:
        raise Misplaced(
            f"is on {_name(_claimed(finding))} but quotes {_name(match.lines)}, so it is unclear what the suggestion"
            " replaces. Make `quote`, `start_line` and `line` cover exactly the lines to replace"
        )
    if not (suggested := [line for line in finding.suggestion.split("\n") if line.strip()]):
        return
    for prefix in filter(None, (_NUMBERED, match.reading.prefix)):
        if has_prefix(suggested, prefix) and not has_prefix(actual, prefix):
            raise Misplaced("has line numbers or diff signs in its suggestion. Give only the new code")
    if indentation(actual[0]) not in (indentation(match.reading.code[0]), indentation(suggested[0])):
        raise Misplaced(
            f"has lost the indentation of {_name(match.lines)}, which is {_echo(actual)}."
            " Quote that exactly, and indent the suggestion as it should be in the file"
        )


def _suggests(finding: Finding) -> bool:
    return finding.HasField("suggestion") or without_suggestions(finding.body) != finding.body


def _claimed(finding: Finding) -> range:
    return range(finding.start_line or finding.line, finding.line + 1) if finding.line > 0 else range(0)


def _pointed_at(finding: Finding, length: int = 1) -> range:
    """Returns the lines that a finding claims, or those from its `start_line` if it leaves the end to its quote."""
    if finding.line > 0 or not finding.start_line:
        return _claimed(finding)
    return range(finding.start_line, finding.start_line + length)


def _is_at(match: Match, finding: Finding) -> bool:
    return _lies_in(match, _claimed(finding)) if finding.line > 0 else finding.start_line in match.lines


def _lies_in(match: Match, claimed: range) -> bool:
    return match.lines.start in claimed and match.lines[-1] in claimed


def _distance(match: Match, claimed: range) -> float:
    return max(0, match.lines.start - claimed[-1], claimed.start - match.lines[-1]) if claimed else float("inf")


def _name(lines: range) -> str:
    return f"lines {lines.start}-{lines[-1]}" if len(lines) > 1 else f"line {lines.start}"


def _echo(lines: Sequence[str]) -> str:
    return repr(cut("\n".join(lines), _MAX_ECHOED_BYTES))
