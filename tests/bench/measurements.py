"""The values that a benchmark reports, and how contenders take turns to be measured."""

import statistics
from dataclasses import dataclass, field


class Skipped(Exception):
    """A benchmark cannot run, because something that it needs is absent."""


@dataclass(frozen=True)
class Figure:
    """A measurement, with one value for each round."""

    of: str
    unit: str
    rounds: list

    @property
    def median(self):
        return statistics.median(self.rounds)

    def __str__(self):
        low, high = min(self.rounds), max(self.rounds)
        spread = f" ({brief(low)}-{brief(high)})" if low != high else ""
        return f"{brief(self.median)} {self.unit}{spread}"

    def as_json(self):
        return {"of": self.of, "unit": self.unit, "median": self.median, "rounds": self.rounds}


@dataclass(frozen=True)
class Result:
    """The ratio of Wakeline's figure to a peer's, with an optional target for that ratio."""

    name: str
    ours: Figure
    beside: Figure | None = None
    at_least: float | None = None
    at_most: float | None = None
    details: dict = field(default_factory=dict)

    @property
    def ratio(self):
        return self.beside and self.ours.median / self.beside.median

    @property
    def is_met(self):
        if self.at_least is not None:
            return self.ratio >= self.at_least
        return None if self.at_most is None else self.ratio <= self.at_most

    def as_json(self):
        return {
            "name": self.name,
            "ours": self.ours.as_json(),
            "beside": self.beside and self.beside.as_json(),
            "ratio": self.ratio,
            "at_least": self.at_least,
            "at_most": self.at_most,
            "met": self.is_met,
            "details": self.details,
        }


def alternate(rounds, *contenders):
    """Returns each contender's values. They take turns at going first, after one warm-up round that is not counted."""
    values = {contender: [] for contender in contenders}
    for number in range(rounds + 1):
        for contender in contenders[:: -1 if number % 2 else 1]:
            values[contender].append(contender())
    return [each[1:] for each in values.values()]


def brief(value):
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
