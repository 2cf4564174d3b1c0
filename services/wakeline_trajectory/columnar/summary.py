"""Adds up usage, failures, durations and feedback, one batch of chunks at a time."""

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
    """The total of the matching runs, and one page of their groups. Of each run it keeps only the duration.

    The page has the groups named in `keys`, or else the first `limit` groups whose keys follow `after`.
    """

    def __init__(self, grouping: Grouping, *, keys: Sequence[str] | None, after: str | None, limit: int) -> None:
        self._grouping, self._after, self._limit = grouping, after, limit
        self._are_keys_given, self._keys = keys is not None, pl.Series("key", keys, pl.String)
        # Partial sums, from each batch.
        self._totals: list[pl.DataFrame] = []
        self._groups: list[pl.DataFrame] = []
        self._all_feedback: list[pl.DataFrame] = []
        self._group_feedback: list[pl.DataFrame] = []

    @property
    def tables(self) -> set[str]:
        return self._grouping.tables | {"feedback"}

    def add(self, frames: LazyFrames) -> None:
        rows, feedback = self._grouping.run_rows(frames), frames["feedback"].collect()
        judged = _feedback_on(rows, feedback)
        self._totals.append(rows.select(*_sums(rows), pl.col("duration").implode(), key=pl.lit("")))
        self._all_feedback.append(_feedback_sums(judged.with_columns(key=pl.lit(""))))
        if not self._grouping.by:
            return
        keyed = self._on_page(self._grouping.keyed_rows(frames, rows))
        if self._grouping.is_by_tool:
            judged = _feedback_on(keyed, feedback)
            # A row stands for all of a run's calls that took equally long, and each needs a duration of its own.
            repeats = keyed.filter(pl.col("ended") > 1).select("key", pl.col("duration").repeat_by(pl.col("ended") - 1))
            keyed = pl.concat([keyed, repeats.explode("duration")], how="diagonal")
        self._groups.append(keyed.group_by("key").agg(*_sums(keyed), "duration"))
        self._group_feedback.append(_feedback_sums(judged.filter(self._is_on_page)))

    def total(self) -> Figures:
        return _figures(self._totals, self._all_feedback, pl.lit(True)).get("", Figures())

    def groups(self) -> dict[str, Figures]:
        return _figures(self._groups, self._group_feedback, self._is_on_page)

    @property
    def _is_on_page(self) -> pl.Expr:
        return pl.col("key").is_in(self._keys.implode())

    def _on_page(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Drops the rows of other pages. A key that is among the first of all batches is so in each batch too."""
        if not self._are_keys_given:
            keys = pl.concat([self._keys, rows["key"].unique()]).unique()
            self._keys = (keys if self._after is None else keys.filter(keys > self._after)).bottom_k(self._limit)
            if len(self._keys) == len(keys):
                return rows
        return rows.filter(self._is_on_page)


def _sums(rows: pl.DataFrame) -> list[pl.Expr]:
    names = [name for name in rows.columns if name not in ("slot", "key", "duration")]
    return [pl.col(name).bitwise_or() if name == "flags" else pl.col(name).sum() for name in names]


def _feedback_on(rows: pl.DataFrame, feedback: pl.DataFrame) -> pl.DataFrame:
    """Returns the feedback on these rows' runs, with their keys. A number has no `value`, as numbers rarely repeat."""
    is_number = pl.col("number").is_not_null() & ~pl.col("value").is_in(["true", "false"])
    counted = feedback.select(
        *("slot", "name", "count"),
        value=pl.when(~is_number).then("value"),
        numbers=pl.col("count") * pl.col("number").is_not_null(),
        sum=pl.col("count") * pl.col("number"),
    )
    runs = rows.lazy().filter(runs=1).select(pl.col("^(slot|key)$"))
    return runs.join(counted.lazy(), on="slot").collect()


def _feedback_sums(feedback: pl.DataFrame) -> pl.DataFrame:
    return feedback.group_by("key", "name", "value").agg(pl.col("count", "numbers", "sum").sum())


def _figures(sums: Sequence[pl.DataFrame], feedback: Sequence[pl.DataFrame], is_wanted: pl.Expr) -> dict[str, Figures]:
    """Merges the batches' partial sums. Returns the wanted keys' figures, in order of key."""
    if not sums:
        return {}
    parts, found = pl.concat(sums).filter(is_wanted), {}
    # `equiprobable` is the nearest rank: the least duration that this share of the durations does not exceed.
    median, p95 = (pl.col("duration").explode().quantile(share, "equiprobable").cast(pl.Int64) for share in (0.5, 0.95))
    for row in parts.group_by("key").agg(*_sums(parts), median=median, p95=p95).sort("key").iter_rows(named=True):
        key, flags = row.pop("key"), row.pop("flags", 0) or 0
        found[key] = figures = Figures(**{name: row.pop(name) for name in ("ended", "failed", "median", "p95")})
        figures.tally = Tally.of(row | {name: bool(flags & bit) for name, bit in FLAGS.items()})
    judged = _feedback_sums(pl.concat(feedback).filter(is_wanted))
    for key, name, count, mean, values, counts in _commonest(judged).iter_rows():
        found[key].feedback.append(FeedbackFigures(name, count, mean, dict(zip(values, counts, strict=True))))
    return found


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
