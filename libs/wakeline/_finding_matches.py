"""Matches the findings of two reviews of one commit, which may give the same fault other keys, words and lines.

No model is asked. The further apart two findings are, the more of their words they must share.
"""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from wakeline.publisher.v1.assessment_pb2 import SIDE_BASE, Finding

# A reviewer may flag the statement beside the one that another names.
NEARBY_LINES = 3

# The share of the shorter finding's words that the other must have: near it, and anywhere else.
# Findings of different faults in the same code often share a quarter, because they name the same things.
_SOME_WORDS = 0.3
_MOST_WORDS = 0.5
# A finding with fewer words may share none with another of its fault, so its line and category decide.
_WORDS_TO_COMPARE = 10
# A finding states its fault first. The limit bounds the time to compare every pair.
_COMPARED_CHARS = 1000
# Words are compared by their beginnings, so that `rounded` matches `rounding`.
_STEM_CHARS = 5
# In at least this many findings, a word that all of them have is a reviewer's habit, such as a signature.
_FINDINGS_TO_TELL_HABITS = 3
# Chinese and Japanese put no spaces between words, so each pair of their characters counts as one.
_IDEOGRAPHS = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"(?=([{_IDEOGRAPHS}]{{2}}))|([^\W_{_IDEOGRAPHS}]{{3,}})")
_NUMBERED_KEY = re.compile(r"[A-Za-z]*[-_]?[0-9]+")
_CODE = re.compile(r"`([^`\n]+)`")
_FILLER = re.compile(
    r"\b(?:also|and|are|because|but|can|could|does|for|from|has|have|here|instead|into|its|may|not|now|should|than"
    r"|that|the|then|there|this|use|was|when|which|will|with|would)\b"
)


class KeptFinding(NamedTuple):
    """One fault, as each of the two reviews reports it."""

    original: Finding
    replayed: Finding


class VerdictCounts(NamedTuple):
    """How many of the original findings people accepted and rejected, and what the other review did with them."""

    accepted: int
    accepted_kept: int
    rejected: int
    rejected_gone: int


@dataclass(frozen=True)
class FindingMatches:
    """Each finding of the two reviews, exactly once and in its review's order."""

    kept: Sequence[KeptFinding]
    # Only the original review has these.
    lost: Sequence[Finding]
    # Only the replayed review has these.
    gained: Sequence[Finding]

    def count(self, verdicts: Mapping[str, bool]) -> VerdictCounts:
        """`verdicts` holds, by key, True for each original finding that was accepted and False for a rejected one."""
        kept = [verdicts.get(pair.original.key) for pair in self.kept]
        lost = [verdicts.get(finding.key) for finding in self.lost]
        return VerdictCounts((kept + lost).count(True), kept.count(True), (kept + lost).count(False), lost.count(False))


def match_findings(original: Sequence[Finding], replayed: Sequence[Finding]) -> FindingMatches:
    """Pairs the findings that report the same fault, the most alike first."""
    old, new = _described(original, replayed)
    candidates = [
        (likeness, -old_index, -new_index)
        for old_index, one in enumerate(old)
        for new_index, other in enumerate(new)
        if (likeness := _likeness(one, other))
    ]
    partners: dict[int, int] = {}
    taken = set[int]()
    for _, old_index, new_index in sorted(candidates, reverse=True):
        if -old_index not in partners and -new_index not in taken:
            partners[-old_index] = -new_index
            taken.add(-new_index)
    return FindingMatches(
        kept=[KeptFinding(original[index], replayed[partners[index]]) for index in sorted(partners)],
        lost=[finding for index, finding in enumerate(original) if index not in partners],
        gained=[finding for index, finding in enumerate(replayed) if index not in taken],
    )


def shared_words(one: Finding, other: Finding) -> float:
    """Returns the share of the shorter finding's words that the other has too."""
    return _share(_describe(one), _describe(other))


def lines_apart(one: Finding, other: Finding) -> float:
    """Returns 0 for findings whose lines overlap, and infinity for those in different files."""
    if one.path != other.path:
        return math.inf
    return max(0, (one.start_line or one.line) - other.line, (other.start_line or other.line) - one.line)


class _Described(NamedTuple):
    finding: Finding
    words: frozenset[str]
    # What the text quotes as code, such as the name of a function.
    names: frozenset[str]


def _described(*reviews: Sequence[Finding]) -> list[list[_Described]]:
    described = [[_describe(finding) for finding in review] for review in reviews]
    everything = [each.words for review in described for each in review]
    habits = frozenset.intersection(*everything) if len(everything) >= _FINDINGS_TO_TELL_HABITS else frozenset()
    # A finding that has no other words keeps them, as when one rule is broken in several places.
    return [[each._replace(words=each.words - habits or each.words) for each in review] for review in described]


def _describe(finding: Finding) -> _Described:
    text = finding.body[:_COMPARED_CHARS]
    found = _WORD.findall(_FILLER.sub(" ", text.casefold()))
    words = frozenset(pair or word[:_STEM_CHARS] for pair, word in found)
    return _Described(finding, words, frozenset(name.removesuffix("()") for name in _CODE.findall(text)))


def _share(one: _Described, other: _Described) -> float:
    return len(one.words & other.words) / max(1, min(len(one.words), len(other.words)))


def _likeness(one: _Described, other: _Described) -> float:
    """Returns 0 for findings of different faults, and otherwise more the more alike they are."""
    first, second = one.finding, other.finding
    apart = lines_apart(first, second)
    if (first.side == SIDE_BASE) != (second.side == SIDE_BASE):
        # The two versions of a file number their lines differently.
        apart = max(apart, NEARBY_LINES + 1)
    shared = _share(one, other)
    same_key = first.key == second.key
    if apart <= NEARBY_LINES:
        # Two models may both number their findings.
        same_name = same_key and not _NUMBERED_KEY.fullmatch(first.key)
        is_brief = min(len(one.words), len(other.words)) < _WORDS_TO_COMPARE
        is_same = same_name or shared >= _SOME_WORDS or (is_brief and apart == 0 and first.category == second.category)
    else:
        is_same = shared >= _MOST_WORDS and (same_key or bool(one.names & other.names))
    return shared + same_key / 2 + 1 / (1 + apart) if is_same else 0
