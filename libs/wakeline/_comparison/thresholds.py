"""Judges a replay's totals by thresholds such as `lost-accepted>10%`. What is unknown never passes."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple, Self

from wakeline._comparison.totals import ReplayTotals

_THRESHOLD = re.compile(r"\s*([a-z-]+)\s*(?:>\s*(\d{1,12}(?:\.\d{1,12})?)\s*(%?)\s*)?", re.ASCII)
_UNCOMPARED = "uncompared"


class _Reading(NamedTuple):
    value: Decimal | int
    # What a percentage is of.
    whole: Decimal | int
    sentence: str


class _Unmeasurable(Exception):
    """The replay says nothing about a measure. The message says why."""


def _share(value: int, whole: int, what: str, *, if_none: str) -> _Reading:
    if not whole:
        raise _Unmeasurable(if_none)
    return _Reading(value, whole, f"{value:,} of {whole:,} {what}")


def _of_runs(value: int, totals: ReplayTotals, what: str) -> _Reading:
    return _Reading(value, totals.compared, f"{value:,} of {totals.compared:,} {what}")


def _of_findings(value: int, totals: ReplayTotals, what: str) -> _Reading:
    if not totals.reviews:
        raise _Unmeasurable("no review was compared")
    original = totals.kept_findings + totals.lost_findings
    return _Reading(value, original, f"the reviews {what} {value:,}, and the originals had {original:,}")


def _extra_cost(totals: ReplayTotals) -> _Reading:
    if not (totals.original_cost.complete and totals.replayed_cost.complete):
        raise _Unmeasurable("the cost of some runs is unknown or incomplete")
    old, new = Decimal(totals.original_cost.amount), Decimal(totals.replayed_cost.amount)
    return _Reading(new - old, old, f"the cost went from ${old:f} to ${new:f}")


def _extra_time(totals: ReplayTotals) -> _Reading:
    if totals.original_seconds is None or totals.replayed_seconds is None:
        raise _Unmeasurable("the time of some runs is unknown")
    old, new = Decimal(str(totals.original_seconds)), Decimal(str(totals.replayed_seconds))
    return _Reading(new - old, old, f"the time went from {old:f} s to {new:f} s")


MEASURES: dict[str, Callable[[ReplayTotals], _Reading]] = {
    "lost-accepted": lambda t: _share(
        t.accepted - t.accepted_kept, t.accepted, "accepted findings were lost", if_none="no finding was accepted"
    ),
    "kept-rejected": lambda t: _share(
        t.rejected - t.rejected_gone, t.rejected, "rejected findings were kept", if_none="no finding was rejected"
    ),
    "lost-findings": lambda t: _of_findings(t.lost_findings, t, "lost"),
    "gained-findings": lambda t: _of_findings(t.gained_findings, t, "gained"),
    "changed-answers": lambda t: _of_runs(t.compared - t.same_answers, t, "answers changed or are unknown"),
    "lost-helpful": lambda t: _share(
        t.helpful - t.helpful_kept,
        t.helpful,
        "helpful answers changed or are unknown",
        if_none="no original has a thumbs-up",
    ),
    "kept-unhelpful": lambda t: _share(
        t.unhelpful - t.unhelpful_changed,
        t.unhelpful,
        "unhelpful answers are the same or unknown",
        if_none="no original has a thumbs-down",
    ),
    "changed-calls": lambda t: _of_runs(t.runs_with_changed_calls, t, "runs had a new or a missing tool call"),
    "diverged": lambda t: _of_runs(t.runs_with_divergences, t, "runs had a divergence"),
    "extra-cost": _extra_cost,
    "extra-time": _extra_time,
    _UNCOMPARED: lambda t: _Reading(
        t.runs - t.compared, t.runs, f"{t.runs - t.compared:,} of {t.runs:,} runs were not compared"
    ),
}


@dataclass(frozen=True)
class Threshold:
    """The most that a measure may be."""

    measure: str
    limit: Decimal = Decimal(0)
    is_percentage: bool = False

    @classmethod
    def parse(cls, text: str) -> Self:
        """Reads `MEASURE`, `MEASURE>N` or `MEASURE>N%`. Raises `ValueError` with a sentence for the user."""
        found = _THRESHOLD.fullmatch(text)
        if not (found and found[1] in MEASURES):
            raise ValueError(
                f"A threshold is MEASURE, MEASURE>N or MEASURE>N%, not {text}. The measures are {', '.join(MEASURES)}."
            )
        return cls(found[1], Decimal(found[2] or 0), bool(found[3]))

    def __str__(self) -> str:
        return f"{self.measure}>{self.limit}{'%' * self.is_percentage}" if self.limit else self.measure

    def failure(self, totals: ReplayTotals) -> str:
        """Returns why the totals do not pass, or an empty string."""
        try:
            reading = MEASURES[self.measure](totals)
        except _Unmeasurable as reason:
            return f"{self}: it cannot be measured, because {reason}."
        limit = self.limit * reading.whole / 100 if self.is_percentage else self.limit
        return f"{self}: {reading.sentence}." if reading.value > limit else ""


def failures(totals: ReplayTotals, thresholds: Iterable[Threshold]) -> list[str]:
    """Returns a sentence for each threshold that is not met. Unless one says otherwise, every run must be compared."""
    if not totals.compared:
        return [f"{_UNCOMPARED}: no run was compared."]
    given = list(thresholds)
    if all(each.measure != _UNCOMPARED for each in given):
        given.append(Threshold(_UNCOMPARED))
    return [failure for each in given if (failure := each.failure(totals))]
