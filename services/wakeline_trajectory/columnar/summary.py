"""Adds up usage, failures, durations and feedback, one batch of chunks at a time."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

from wakeline._usage_tally import Tally
from wakeline_trajectory.columnar.frames import FLAGS, LazyFrames
from wakeline_trajectory.columnar.grouping import Grouping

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
    """The total of the matching runs, and one page of their groups. Its memory does not grow with the runs.

    The page has the groups named in `keys`, or else the first `limit` groups whose keys follow `after`.
    """

    def __init__(self, grouping: Grouping, *, keys: Sequence[str] | None, after: str | None, limit: int) -> None:
        self._grouping, self._after, self._limit = grouping, after, limit
        self._are_keys_given, self._keys = keys is not None, pl.Series("key", keys, pl.String)
        self._total, self._groups = _Sums(), _Sums()

    @property
    def tables(self) -> set[str]:
        return self._grouping.tables | {"feedback"}

    def add(self, frames: LazyFrames) -> None:
        rows, feedback = self._grouping.run_rows(frames).collect().lazy(), frames["feedback"].collect().lazy()
        self._total.add(rows.drop("key", strict=False), feedback)
        if self._grouping.by:
            keyed = self._grouping.keyed_rows(frames, rows).collect()
            if not self._are_keys_given:
                # A key that is among the first of all batches is also among the first of those read so far.
                keys = pl.concat([self._keys, keyed["key"].unique()]).unique()
                self._keys = (keys if self._after is None else keys.filter(keys > self._after)).bottom_k(self._limit)
            self._groups.add(keyed.lazy(), feedback, keep=pl.col("key").is_in(self._keys.implode()))

    def total(self) -> Figures:
        return self._total.figures()[""]

    def groups(self) -> dict[str, Figures]:
        return dict(sorted(self._groups.figures().items()))


class _Sums:
    """Running sums by `key`, or of all rows if they have no such column. Sums and new rows have the same columns."""

    def __init__(self) -> None:
        self._sums: list[pl.DataFrame] = []

    def add(self, rows: pl.LazyFrame, feedback: pl.LazyFrame, keep: pl.Expr | None = None) -> None:
        key = ["key"] if keep is not None else []
        is_number = pl.col("number").is_not_null() & ~pl.col("value").is_in(["true", "false"])
        rows = rows if keep is None else rows.filter(keep)
        judged = feedback.join(rows.filter(runs=1).select("slot", *key), on="slot").select(
            *(*key, "name", "count"),
            value=pl.when(~is_number).then("value"),
            numbers=pl.col("count") * pl.col("number").is_not_null(),
            sum=pl.col("count") * pl.col("number"),
        )
        timed = rows.select(*key, "duration", "ended").drop_nulls("duration")
        new = [rows.drop("slot", "duration"), timed, judged]
        for index, old in enumerate(self._sums):
            new[index] = pl.concat(
                [old.lazy() if keep is None else old.lazy().filter(keep), new[index]], how="diagonal"
            )
        groupings = key, [*key, "duration"], [*key, "name", "value"]
        self._sums = pl.collect_all(map(_summed, new, groupings))

    def figures(self) -> defaultdict[str, Figures]:
        found = defaultdict[str, Figures](Figures)
        if not self._sums:
            return found
        sums, durations, feedback = (
            each if "key" in each else each.with_columns(key=pl.lit("")) for each in self._sums
        )
        for row in sums.iter_rows(named=True):
            key, ended, failed, flags = row.pop("key"), row.pop("ended"), row.pop("failed"), row.pop("flags", 0) or 0
            found[key] = Figures(
                Tally.of(row | {name: bool(flags & bit) for name, bit in FLAGS.items()}), ended, failed
            )
        for key, median, p95 in _percentiles(durations).iter_rows():
            found[key].median, found[key].p95 = median, p95
        for key, name, count, mean, values, counts in _commonest(feedback).iter_rows():
            found[key].feedback.append(FeedbackFigures(name, count, mean, dict(zip(values, counts, strict=True))))
        return found


def _summed(rows: pl.LazyFrame, by: Sequence[str]) -> pl.LazyFrame:
    names = [name for name in rows.collect_schema() if name not in by]
    sums = [pl.col(name).bitwise_or() if name == "flags" else pl.col(name).sum() for name in names]
    return rows.group_by(by).agg(sums) if by else rows.select(sums)


def _percentiles(durations: pl.DataFrame) -> pl.DataFrame:
    """Takes each percentile by nearest rank: the least duration that so many in a hundred do not exceed."""
    so_far, count = pl.col("ended").cum_sum(), pl.col("ended").sum()
    median, p95 = (pl.col("duration").filter(100 * so_far >= percent * count).first() for percent in (50, 95))
    return durations.sort("duration").group_by("key").agg(median=median, p95=p95)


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
