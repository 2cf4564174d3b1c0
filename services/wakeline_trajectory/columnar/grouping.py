"""Gives each matching row of the columnar tables the key of its group, and chooses the groups of one page."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from wakeline._usage_tally import COUNTS, Tally
from wakeline.trajectory.v1 import service_pb2 as pb
from wakeline.type.v1 import termination_pb2 as ended
from wakeline_trajectory.columnar import matching
from wakeline_trajectory.columnar.frames import AMOUNTS, FLAGS, LazyFrames, has_slot_of, look_up
from wakeline_trajectory.domain.run_filter import RunFilter

# Joins an agent and its version into one key. No id has a control character.
SEPARATOR = "\x1f"

_KEYS = {
    pb.USAGE_GROUPING_DAY: pl.col("day"),
    pb.USAGE_GROUPING_AGENT: pl.col("agent_id"),
    pb.USAGE_GROUPING_MODEL: pl.col("model"),
    pb.USAGE_GROUPING_USER: pl.col("owner"),
    pb.USAGE_GROUPING_VERSION: pl.concat_str("agent_id", "agent_version", separator=SEPARATOR),
    pb.USAGE_GROUPING_REPOSITORY: pl.col("repository"),
}
_NOT_FAILURES = [ended.TERMINATION_UNSPECIFIED, ended.TERMINATION_COMPLETED, ended.TERMINATION_STOPPED]
# Summing gains nothing if most keys differ, so it is put off until this many rows are held.
_ROWS_BEFORE_SUMMING = 2_000_000
_GAP_FLAGS = sum(FLAGS[name] for name in Tally.gap())
_SAMPLE_EVERY = 32


class Position(NamedTuple):
    """A group's place in the order of groups: the greatest weight first, and equal weights by key."""

    weight: int
    key: str


class Selection(NamedTuple):
    """What matches in one batch of chunks."""

    # The slot, `runs`, duration and `key` of each usage row. The key is null unless the groups are of runs.
    rows: pl.DataFrame
    # The same rows' figures, which are many times as large. So they are added up as they are decoded.
    figures: pl.LazyFrame
    # If the groups are of tools, these runs' calls, added up by tool (as `key`) and duration.
    calls: pl.DataFrame | None
    # The whole tables, with the runs that do not match.
    frames: LazyFrames


@dataclass(frozen=True, slots=True)
class Grouping:
    filters: RunFilter
    by: pb.UsageGrouping.ValueType
    label_key: str

    @property
    def tables(self) -> set[str]:
        """The names of the tables that `select` reads."""
        own = {pb.USAGE_GROUPING_LABEL: {"labels"}, pb.USAGE_GROUPING_TOOL: {"tools"}}
        return matching.tables_for(self.filters) | own.get(self.by, set()) | {"feedback"}

    def select(self, frames: LazyFrames) -> Selection:
        usage, calls = matching.usage_rows(frames, self.filters), None
        rows = usage.select("slot", "runs", "duration", key=_KEYS.get(self.by, pl.lit(None, pl.String))).collect()
        if self.by == pb.USAGE_GROUPING_LABEL:
            labels = frames["labels"].filter(key=self.label_key).select("slot", "value").collect()
            rows = rows.with_columns(key=look_up(labels, "value").fill_null(""))
        elif self.by == pb.USAGE_GROUPING_TOOL:
            is_matching = has_slot_of(rows.select("slot", "runs").filter(runs=1))
            by_duration = frames["tools"].filter(is_matching).group_by("duration", key="tool")
            calls = by_duration.agg(pl.sum("ended", "runs", "failed")).collect()
        termination, is_abandoned = pl.col("termination").fill_null(0), matching.is_abandoned(self.filters)
        figures = usage.select(
            *COUNTS,
            *AMOUNTS,
            flags=pl.when(is_abandoned).then(pl.col("flags") | _GAP_FLAGS).otherwise("flags"),
            ended=termination != ended.TERMINATION_UNSPECIFIED,
            failed=~termination.is_in(_NOT_FAILURES),
        )
        return Selection(rows, figures, calls, frames)


class PageKeys:
    """The keys of a page's groups: those given, or else the first `limit` that follow `after` among those seen."""

    def __init__(self, *, given: Sequence[str] | None = None, after: str | None = None, limit: int = 0) -> None:
        self.keys, self._after, self._limit = pl.Series("key", given, pl.String), after, limit

    def see(self, keys: pl.Series) -> None:
        """A key that is among the first of all batches is so from its own first batch on, so no row is missed."""
        # Where most keys differ, a sample fills the page, which then rules out nearly all the others unhashed.
        for seen in (keys.gather_every(_SAMPLE_EVERY), keys) if self._limit else ():
            earlier = seen.filter(seen < self.keys.max()) if len(self.keys) == self._limit else seen
            known = pl.concat([self.keys, earlier.unique()]).unique().drop_nulls()
            self.keys = (known if self._after is None else known.filter(known > self._after)).bottom_k(self._limit)

    @property
    def key_or_null(self) -> pl.Expr:
        """A row's key if it is on the page, as a small number, which is quicker to group by than a string."""
        return pl.col("key").cast(pl.Enum(self.keys), strict=False)


class Ranking:
    """Weighs groups by their cost, or tools by their calls, one batch of chunks at a time."""

    def __init__(self) -> None:
        self._weights = pl.DataFrame(schema={"key": pl.String, "weight": pl.Int128})
        self._max_rows = _ROWS_BEFORE_SUMMING

    def add(self, batch: Selection) -> None:
        if batch.calls is None:
            new = batch.figures.select(weight="cost").collect().insert_column(0, batch.rows["key"])
        else:
            new = batch.calls.select("key", weight=pl.col("ended").cast(pl.Int128))
        self._weights = pl.concat([self._weights, new])
        if self._weights.height > self._max_rows:
            self._weights = self._weights.group_by("key").sum()
            self._max_rows = self._weights.height + _ROWS_BEFORE_SUMMING

    def heaviest(self, after: Position | None, limit: int) -> list[Position]:
        weight, key, following = pl.col("weight"), pl.col("key"), self._weights.lazy().group_by("key").sum()
        if after:
            last = pl.lit(after.weight, pl.Int128)
            following = following.filter((weight < last) | ((weight == last) & (key > after.key)))
        # Comparing weights alone is far quicker, and leaves only the ties to be ordered by key.
        heavy = following.collect().filter(weight >= weight.top_k(limit).min())
        top = heavy.top_k(limit, by=[weight, key], reverse=[False, True]).select(weight, key)
        return [Position(*row) for row in top.sort(weight, key, descending=[True, False]).rows()]
