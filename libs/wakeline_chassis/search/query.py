"""Parses a search query, checks a text against it, and cuts a snippet with highlights from a text that matches."""

import bisect
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from wakeline_chassis.errors import InvalidArgument
from wakeline_chassis.search.words import BAR, JOINER, SEPARATORS, fold, terms_of, unfolded_offset

# The index is asked for this many of a query's terms. The rest are checked in the texts that it returns.
_MOST_TERMS = 12
_CHARACTERS_BEFORE, _CHARACTERS_AFTER = 80, 200
# An edge of a snippet moves this far to fall between words.
_EDGE_CHARACTERS = 20

_QUOTE = re.compile('["“”„「」]')
_GAP = re.compile(f"([{SEPARATORS}]+)")
_WORD_CHARACTER = f"[^{SEPARATORS}]"
# Folding separates a kana from its voicing mark, and the kana alone is another sound.
_VOICING_MARK = r"\|\|[\u3099\u309a]"
_SURROGATE = re.compile("[\ud800-\udfff]")


class Snippet(NamedTuple):
    text: str
    # The start and the end of each match in `text`.
    highlights: Sequence[tuple[int, int]]


@dataclass(frozen=True, slots=True)
class Query:
    # Every text that matches has all of these terms.
    terms: Sequence[str]
    # For each word or phrase, a pattern that finds it in folded text.
    patterns: Sequence[re.Pattern[str]]

    @classmethod
    def parse(cls, query: str) -> Self:
        """Reads words and quoted phrases. A quote that is never closed runs to the end of the query."""
        sections = _QUOTE.split(query)
        given = [*" ".join(sections[::2]).split(), *sections[1::2]]
        phrases = [folded for folded in dict.fromkeys(map(fold, given)) if folded.strip(SEPARATORS)]
        if not phrases:
            raise InvalidArgument({"query": "must have a letter or a digit"})
        terms = sorted(terms_of(" ".join(phrases)), key=lambda term: (-len(term), term))
        return cls(terms[:_MOST_TERMS], [_pattern(phrase) for phrase in phrases])

    def snippet(self, text: str) -> Snippet | None:
        """Returns the text around its first match, or None unless it has every word and phrase."""
        folded, starts = fold(text), []
        for pattern in self.patterns:
            if not (match := pattern.search(folded)):
                return None
            starts.append(match.start())
        shown = _excerpt(text, unfolded_offset(text, min(starts)))
        return Snippet(shown, self._highlights(shown))

    def _highlights(self, text: str) -> list[tuple[int, int]]:
        folded, ends = fold(text), list(itertools.accumulate(len(fold(character)) for character in text))
        merged: list[tuple[int, int]] = []
        for first, last in sorted(match.span() for pattern in self.patterns for match in pattern.finditer(folded)):
            start = bisect.bisect_right(ends, first)
            # The range goes on over any accents that follow its last letter, which fold to nothing.
            end = bisect.bisect_right(ends, ends[bisect.bisect_left(ends, last)])
            if merged and start <= merged[-1][1]:
                start, earlier_end = merged.pop()
                end = max(end, earlier_end)
            merged.append((start, end))
        return merged


def _pattern(phrase: str) -> re.Pattern[str]:
    pieces = _GAP.split(phrase.strip(SEPARATORS))
    first, *others = map(re.escape, pieces[::2])
    rest = "".join(_gap_pattern(gap) + word for gap, word in zip(pieces[1::2], others, strict=True))
    # The check for the start of a word follows the word, because a pattern that begins with a literal is much faster.
    return re.compile(f"{first}(?<!{_WORD_CHARACTER}{first}){rest}(?!{_WORD_CHARACTER}|{_VOICING_MARK})")


def _gap_pattern(gap: str) -> str:
    if gap == BAR * 2:
        return re.escape(gap)
    return f"[{SEPARATORS}]++" if gap.strip(JOINER) else f"{JOINER}++"


def _excerpt(text: str, at: int) -> str:
    start, end = max(0, at - _CHARACTERS_BEFORE), at + _CHARACTERS_AFTER
    if start:
        start = max(start, text.find(" ", start, start + _EDGE_CHARACTERS))
    if end < len(text) and (space := text.rfind(" ", end - _EDGE_CHARACTERS, end)) != -1:
        end = space
    line = _SURROGATE.sub("\ufffd", " ".join(text[start:end].split()))
    return "…" * (start > 0) + line + "…" * (end < len(text))
