"""Lays out daily usage as stacked columns. Positions are percentages, so a chart fits any width without scaling its
text.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

from wakeline.trajectory.v1.service_pb2 import UsageGroup
from wakeline_console.views.formats import compact, seconds
from wakeline_wording import figures, statistics

_LINES = 4
_DAY_LABELS = 5
_FILL = 0.72

Days = Mapping[date, UsageGroup]


class Block(NamedTuple):
    series: str
    top: float
    height: float


class Column(NamedTuple):
    left: float
    blocks: Sequence[Block]
    title: str


class Label(NamedTuple):
    at: float
    text: str


@dataclass(frozen=True, slots=True)
class Chart:
    columns: Sequence[Column]
    column_width: float
    lines: Sequence[Label]
    days: Sequence[Label]


class Charts(NamedTuple):
    cost: Chart
    tokens: Chart
    duration: Chart
    failures: Chart


def of_days(days: Days) -> Charts:
    return Charts(_cost(days), _tokens(days), _duration(days), _failures(days))


def _tokens(days: Days) -> Chart:
    def stack(of: UsageGroup) -> dict[str, float]:
        usage = of.summary.usage
        cached = min(usage.cached.value, usage.input.value)
        return {"input": usage.input.value - cached, "cached": cached, "output": usage.output.value}

    return _chart(days, stack, lambda of: figures.usage(of.summary.usage), compact, finest=1)


def _cost(days: Days) -> Chart:
    def stack(of: UsageGroup) -> dict[str, float]:
        return {"cost": float(of.summary.cost.minimum or of.summary.cost.amount or 0)}

    def dollars(amount: float) -> str:
        is_round = amount >= 100 or amount == int(amount)
        return f"${compact(amount)}" if is_round else f"${amount:.{max(2, -_power(amount) + 1)}f}"

    return _chart(days, stack, lambda of: figures.money(of.summary.cost), dollars, finest=0.0001)


def _duration(days: Days) -> Chart:
    def stack(of: UsageGroup) -> dict[str, float]:
        median = seconds(of.statistics.median_duration)
        return {"median": median, "p95": seconds(of.statistics.p95_duration) - median}

    def describe(of: UsageGroup) -> str:
        return f"median {statistics.median(of.statistics)}, 95% within {statistics.p95(of.statistics)}"

    return _chart(days, stack, describe, lambda length: f"{length:,.6g} s", finest=0.001)


def _failures(days: Days) -> Chart:
    def describe(of: UsageGroup) -> str:
        return f"{of.statistics.failed:,} of {figures.plural(of.statistics.ended, 'run')} failed"

    return _chart(days, lambda of: {"failures": of.statistics.failure_rate}, describe, statistics.share, finest=0.01)


def _chart(
    days: Days,
    stack: Callable[[UsageGroup], Mapping[str, float]],
    describe: Callable[[UsageGroup], str],
    label: Callable[[float], str],
    *,
    finest: float,
) -> Chart:
    step = _round_up(max(max(sum(stack(of).values()) for of in days.values()) / _LINES, finest))
    slot = 100 / max(len(days), 7)
    columns = []
    for index, (day, of) in enumerate(days.items()):
        blocks, top = [], 100.0
        for series, value in stack(of).items():
            height = value / (step * _LINES) * 100
            top -= height
            blocks += [Block(series, round(top, 2), round(height, 2))] if value else []
        if blocks:
            columns.append(Column(round((index + (1 - _FILL) / 2) * slot, 3), blocks, f"{day}: {describe(of)}"))
    lines = [Label(100 - 100 * line / _LINES, label(step * line)) for line in range(_LINES + 1)]
    # Counted back from the last day, which is the one that people look for.
    labelled = list(enumerate(days))[:: -math.ceil(len(days) / _DAY_LABELS)]
    labels = [Label(round((index + 0.5) * slot, 2), f"{day:%b} {day.day}") for index, day in labelled]
    return Chart(columns, round(slot * _FILL, 3), lines, labels)


def _round_up(value: float) -> float:
    unit = 10.0 ** _power(value)
    return next(unit * factor for factor in (1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10) if unit * factor >= value)


def _power(value: float) -> int:
    return math.floor(math.log10(value))
