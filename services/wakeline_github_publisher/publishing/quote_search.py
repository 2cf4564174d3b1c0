"""Finds the lines of a file that a model quoted, despite the whitespace and line prefixes that models add or drop."""

import bisect
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

# The ways in which tools number lines: `12|`, `+12|`, `12: `, `12<TAB>`, `12 + `, and so on.
_NUMBERED = re.compile(r"(?P<sign>[+-]?) *L?\d{1,9}(?: ?[|│→:\t-]| |$)")
_NUMBERED_THEN_SIGNED = re.compile(r" *(?:\d{1,9} +)?\d{1,9}[ |:\t]+(?P<sign>[+-]?)")
_SIGNED = re.compile(r"(?P<sign>[ +-])")
_FENCED = re.compile(r"(`{1,10})(?:[\w+#-]*\n)?(?P<code>.*[^`])\1", re.DOTALL)
# A quote that occurs this often identifies no line, so the search ends there.
_MAX_MATCHES = 1000


@dataclass(frozen=True, slots=True)
class Reading:
    """One way to read a quote: as it is, or without a prefix that is not part of the file."""

    lines: Sequence[str]
    prefix: re.Pattern[str] | None = None

    @property
    def code(self) -> list[str]:
        """Returns the lines that are not blank."""
        return [line for line in self.lines if line.strip()]


@dataclass(frozen=True, slots=True)
class Match:
    lines: range
    reading: Reading
    # False if the quote begins or ends in the middle of a line.
    is_whole: bool


class QuoteSearch:
    """Searches numbered lines, which are a whole file or the hunks of a patch. No match spans a gap in the numbers."""

    def __init__(self, lines: Mapping[int, str]) -> None:
        self._numbers: list[int] = []
        pieces = []
        for number, line in lines.items():
            if squeezed := _squeezed(line):
                self._numbers.append(number)
                pieces.append(squeezed)
            if number + 1 not in lines:
                # No squeezed quote holds a space.
                self._numbers.append(number)
                pieces.append(" ")
        self._text = "\n".join(["", *pieces, ""])
        self._starts = list(itertools.accumulate((len(piece) + 1 for piece in pieces), initial=1))

    def find(self, quote: str, *, at_base: bool) -> list[Match]:
        """Returns every place that holds the quote, under the most literal reading of it that occurs at all."""
        readings = [reading for reading in _readings(quote, "+" if at_base else "-") if reading.code]
        for reading in readings:
            if matches := list(itertools.islice(self._occurrences(reading), _MAX_MATCHES)):
                return matches
        return []

    def _occurrences(self, reading: Reading) -> Iterator[Match]:
        wanted = "\n".join(map(_squeezed, reading.code))
        start = self._text.find(wanted)
        while start >= 0:
            end = start + len(wanted)
            first, last = (bisect.bisect_right(self._starts, offset) - 1 for offset in (start, end - 1))
            is_whole = self._text[start - 1] == self._text[end] == "\n"
            yield Match(range(self._numbers[first], self._numbers[last] + 1), reading, is_whole)
            start = self._text.find(wanted, self._starts[first + 1])


def has_prefix(lines: Sequence[str], prefix: re.Pattern[str]) -> bool:
    """Returns whether every line that is not blank begins with the prefix, and some line has more than a prefix."""
    found = [prefix.match(line) for line in lines if line.strip()]
    return all(found) and any(each and each[0].strip() and each.string[each.end() :].strip() for each in found)


def indentation(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


def _readings(quote: str, other_sign: str) -> Iterator[Reading]:
    """Yields the readings of a quote. Lines that are marked as the other side of a diff are left out."""
    fenced = _FENCED.fullmatch(quote.strip())
    for text in (quote, fenced["code"]) if fenced else (quote,):
        lines = text.removesuffix("\n").split("\n")
        yield Reading(lines)
        for prefix in (_NUMBERED, _NUMBERED_THEN_SIGNED, _SIGNED):
            if has_prefix(lines, prefix):
                found = (prefix.match(line) for line in lines)
                kept = [each.string[each.end() :] for each in found if each and each["sign"] != other_sign]
                yield Reading(kept, prefix)


def _squeezed(line: str) -> str:
    return "".join(line.split()).removeprefix("\N{BYTE ORDER MARK}")
