"""Gives each matching row of the columnar tables the key of its group, and chooses the groups of one page."""

from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from wakeline._usage_tally import COUNTS, Tally
from wakeline.trajectory.v1 import service_pb2 as pb
from wakeline.type.v1 import termination_pb2 as ended
from wakeline_trajectory.columnar import matching
from wakeline_trajectory.columnar.frames import AMOUNTS, FLAGS, LazyFrames, look_up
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
_FIGURES = ("duration", "flags", "ended", "failed", *COUNTS, *AMOUNTS)
_NOT_FAILURES = [ended.TERMINATION_UNSPECIFIED, ended.TERMINATION_COMPLETED, ended.TERMINATION_STOPPED]
# Summing gains nothing if most keys differ, so it is put off until this many rows are held.
_ROWS_BEFORE_SUMMING = 2_000_000
_GAP_FLAGS = sum(FLAGS[name] for name in Tally.gap())


class Position(NamedTuple):
    """A group's place in the order of groups: the greatest weight first, and equal weights by key."""

    weight: int
    key: str


@dataclass(frozen=True, slots=True)
class Grouping:
    filters: RunFilter
    by: pb.UsageGrouping.ValueType
    label_key: str

    @property
    def is_by_tool(self) -> bool:
        return self.by == pb.USAGE_GROUPING_TOOL

    @property
    def tables(self) -> set[str]:
        """The names of the tables that `run_rows` and `keyed_rows` read."""
        own = {pb.USAGE_GROUPING_LABEL: {"labels"}, pb.USAGE_GROUPING_TOOL: {"tools"}}
        return matching.tables_for(self.filters) | own.get(self.by, set())

    def run_rows(self, frames: LazyFrames, *columns: str) -> pl.DataFrame:
        """Returns the matching usage, or only some columns. Each row has a `key`, unless the groups are not of runs."""
        termination = pl.col("termination").fill_null(0)
        usage = matching.usage_rows(frames, self.filters).with_columns(
            flags=pl.when(matching.is_abandoned(self.filters)).then(pl.col("flags") | _GAP_FLAGS).otherwise("flags"),
            ended=(termination != ended.TERMINATION_UNSPECIFIED).cast(pl.Int64),
            failed=(~termination.is_in(_NOT_FAILURES)).cast(pl.Int64),
        )
        key = [_KEYS[self.by].alias("key")] if self.by in _KEYS else []
        rows = usage.select("slot", *(columns or _FIGURES), *key).collect()
        if self.by != pb.USAGE_GROUPING_LABEL:
            return rows
        labels = frames["labels"].filter(key=self.label_key).select("slot", "value").collect()
        return rows.with_columns(key=look_up(rows["slot"], labels["slot"], labels["value"]).fill_null(""))

    def keyed_rows(self, frames: LazyFrames, run_rows: pl.DataFrame) -> pl.DataFrame:
        """Returns the rows that the groups add up: `run_rows` itself, or the tool calls of its runs."""
        if not self.is_by_tool:
            return run_rows
        tools, runs = frames["tools"].rename({"tool": "key"}).collect(), run_rows.select("slot", "runs").filter(runs=1)
        return tools.filter(look_up(tools["slot"], runs["slot"], runs["runs"]).is_not_null())


class Ranking:
    """Weighs groups by their cost, or tools by their calls, one batch of chunks at a time."""

    def __init__(self, grouping: Grouping) -> None:
        self._grouping = grouping
        self._weights = pl.DataFrame(schema={"key": pl.String, "weight": pl.Int128})
        self._max_rows = _ROWS_BEFORE_SUMMING

    def add(self, frames: LazyFrames) -> None:
        rows = self._grouping.keyed_rows(frames, self._grouping.run_rows(frames, "runs", "cost"))
        new = rows.select("key", weight=pl.col("ended" if self._grouping.is_by_tool else "cost").cast(pl.Int128))
        self._weights = pl.concat([self._weights, new])
        if self._weights.height > self._max_rows:
            self._weights = self._weights.group_by("key").sum()
            self._max_rows = self._weights.height + _ROWS_BEFORE_SUMMING

    def heaviest(self, after: Position | None, limit: int) -> list[Position]:
        weight, key, following = pl.col("weight"), pl.col("key"), self._weights.lazy().group_by("key").sum()
        if after:
            last = pl.lit(after.weight, pl.Int128)
            following = following.filter((weight < last) | ((weight == last) & (key > after.key)))
        top = following.top_k(limit, by=[weight, key], reverse=[False, True]).select(weight, key)
        return [Position(*row) for row in top.sort(weight, key, descending=[True, False]).collect().rows()]
