"""Adds up usage, failures, durations and feedback, one batch of chunks at a time."""

from collections.abc import Callable
from dataclasses import dataclass, field

import polars as pl

from wakeline._usage_tally import Tally
from wakeline_trajectory.columnar.frames import FLAGS, has_slot_of, look_up
from wakeline_trajectory.columnar.grouping import PageKeys, Selection

# A group reports this many of its commonest feedback names, and of each name's commonest values.
MAX_FEEDBACK_NAMES = 10
MAX_FEEDBACK_VALUES = 10


@dataclass(slots=True)
class FeedbackFigures:
    name: str
    count: int
    mean: float | None
    # How often each boolean and each category was given.
    values: dict[str, int]


@dataclass(slots=True)
class Figures:
    """What is known of one group, or of all the runs."""

    tally: Tally = field(default_factory=Tally)
    ended: int = 0
    failed: int = 0
    # In microseconds.
    median: int | None = None
    p95: int | None = None
    feedback: list[FeedbackFigures] = field(default_factory=list)


class Summary:
    """The total of the matching runs, and one page of their groups. Of each run it keeps only the duration."""

    def __init__(self, page: PageKeys) -> None:
        self._page = page
        self._runs, self._calls = _PartialSums(_percentile_of_lists), _PartialSums(_percentile_of_counts)

    def add(self, batch: Selection) -> None:
        self._page.see((batch.rows if batch.calls is None else batch.calls)["key"])
        # The rows of other pages are added up under the key null, as they are part of the total.
        rows = batch.rows.with_columns(self._page.key_or_null)
        figures = pl.concat([batch.figures, rows.lazy().select("key")], how="horizontal")
        sums = figures.group_by("key").agg(_sums(figures)).collect()
        durations = rows.select("key", "duration").drop_nulls("duration").group_by("key").agg("duration")
        runs = rows.select("slot", "key", "runs").filter(runs=1)
        feedback = _counted(batch.frames["feedback"].filter(has_slot_of(runs)))
        of_runs = feedback.lazy().with_columns(key=look_up(runs, "key"))
        self._runs.add(sums.join(durations, on="key", how="left", nulls_equal=True), of_runs)
        if batch.calls is not None:
            judged = batch.frames["tools"].filter(has_slot_of(feedback), runs=1).select("slot", key="tool")
            of_tools = judged.with_columns(self._page.key_or_null).join(feedback.lazy(), on="slot")
            self._calls.add(batch.calls.filter(self._is_on_page), of_tools)

    def total(self) -> Figures:
        return self._runs.merged(pl.lit("")).get("", Figures())

    def groups(self) -> dict[str, Figures]:
        return (self._calls if self._calls.sums else self._runs).merged(pl.when(self._is_on_page).then("key"))

    @property
    def _is_on_page(self) -> pl.Expr:
        return self._page.key_or_null.is_not_null()


@dataclass(slots=True)
class _PartialSums:
    """Each batch's sums and feedback, by key."""

    percentile: Callable[[int], pl.Expr]
    sums: list[pl.DataFrame] = field(default_factory=list)
    feedback: list[pl.DataFrame] = field(default_factory=list)

    def add(self, sums: pl.DataFrame, feedback: pl.LazyFrame) -> None:
        self.sums.append(sums.cast({"key": pl.String}))
        self.feedback.append(_feedback_sums(feedback).cast({"key": pl.String}))

    def merged(self, key: pl.Expr) -> dict[str, Figures]:
        """Returns the figures for each value of `key` but null, in order."""
        if not self.sums:
            return {}
        sums = pl.concat(self.sums).lazy().with_columns(key=key).drop_nulls("key")
        feedback = pl.concat(self.feedback).lazy().with_columns(key=key).drop_nulls("key")
        merged = sums.group_by("key").agg(*_sums(sums), median=self.percentile(50), p95=self.percentile(95))
        found = {}
        for row in merged.sort("key").collect(engine="in-memory").iter_rows(named=True):
            group, flags = row.pop("key"), row.pop("flags", 0) or 0
            found[group] = figures = Figures(**{name: row.pop(name) for name in ("ended", "failed", "median", "p95")})
            figures.tally = Tally.of(row | {name: bool(flags & bit) for name, bit in FLAGS.items()})
        for group, name, count, mean, values, counts in _commonest(_feedback_sums(feedback)).iter_rows():
            found[group].feedback.append(FeedbackFigures(name, count, mean, dict(zip(values, counts, strict=True))))
        return found


def _percentile_of_lists(percent: int) -> pl.Expr:
    # `equiprobable` is the nearest rank: the least duration that this share of the durations does not exceed.
    return pl.col("duration").explode().quantile(percent / 100, "equiprobable").cast(pl.Int64)


def _percentile_of_counts(percent: int) -> pl.Expr:
    """The same, for rows that each stand for `ended` calls. Memory then does not grow with the number of calls."""
    duration = pl.col("duration").drop_nulls()
    calls = pl.col("ended").filter(pl.col("duration").is_not_null()).sort_by(duration)
    return duration.sort().filter(100 * calls.cum_sum() >= percent * calls.sum()).first()


def _sums(rows: pl.LazyFrame) -> list[pl.Expr]:
    names = [name for name in rows.collect_schema() if name not in ("slot", "key", "duration")]
    return [pl.col(name).bitwise_or() if name == "flags" else pl.col(name).sum() for name in names]


def _counted(feedback: pl.LazyFrame) -> pl.DataFrame:
    """Returns feedback in a form that adds up. A number has no `value`, as numbers rarely repeat."""
    is_number = pl.col("number").is_not_null() & ~pl.col("value").is_in(["true", "false"])
    return feedback.select(
        *("slot", "name", "count"),
        value=pl.when(~is_number).then("value"),
        numbers=pl.col("count") * pl.col("number").is_not_null(),
        sum=pl.col("count") * pl.col("number"),
    ).collect()


def _feedback_sums(feedback: pl.LazyFrame) -> pl.DataFrame:
    return feedback.group_by("key", "name", "value").agg(pl.col("count", "numbers", "sum").sum()).collect()


def _commonest(feedback: pl.DataFrame) -> pl.DataFrame:
    has_value, numbers = pl.col("value").is_not_null(), pl.col("numbers").sum()
    by_name = (
        feedback.sort("count", "value", descending=[True, False])
        .group_by("key", "name")
        .agg(
            total=pl.col("count").sum(),
            mean=pl.when(numbers > 0).then(pl.col("sum").sum() / numbers),
            values=pl.col("value").filter(has_value).head(MAX_FEEDBACK_VALUES),
            counts=pl.col("count").filter(has_value).head(MAX_FEEDBACK_VALUES),
        )
    )
    return by_name.sort("total", "name", descending=[True, False]).group_by("key").head(MAX_FEEDBACK_NAMES)
