"""Finds the runs in the columnar tables that match a filter."""

import polars as pl

from wakeline.type.v1.termination_pb2 import TERMINATION_ABANDONED, TERMINATION_UNSPECIFIED
from wakeline_trajectory.columnar.frames import LazyFrames, has_slot_of, microseconds
from wakeline_trajectory.domain.feedback import FeedbackFilter
from wakeline_trajectory.domain.run_filter import RunFilter

# A run's sort time in microseconds, and its id.
SortKey = tuple[int, str]


def tables_for(filters: RunFilter) -> set[str]:
    """Returns the names of the tables that `usage_rows` reads."""
    needed = {"usage": True, "labels": filters.labels, "tools": filters.tool, "feedback": filters.feedback}
    return {name for name, is_needed in needed.items() if is_needed}


def usage_rows(frames: LazyFrames, filters: RunFilter) -> pl.LazyFrame:
    """Returns the matching rows of the table `usage`. A filter by model keeps only that model's row of a run."""
    others = [
        *(frames["labels"].filter(key=key, value=value) for key, value in filters.labels.items()),
        *(frames["feedback"].filter(_has_feedback(each)) for each in filters.feedback),
        *([frames["tools"].filter(tool=filters.tool, runs=1)] if filters.tool else []),
    ]
    in_others = [has_slot_of(other.select("slot").collect()) for other in others]
    return frames["usage"].filter(pl.lit(True), *_conditions(filters), *in_others)


def newest_runs(frames: LazyFrames, filters: RunFilter, before: SortKey | None, limit: int) -> list[SortKey]:
    """Returns the newest matching runs that sort before `before`, in no order. It also reads the table `ids`."""
    time, run_id = pl.col("time"), pl.col("run_id")
    found = usage_rows(frames, filters).filter(runs=1).select("slot", "time").join(frames["ids"], on="slot")
    if before:
        found = found.filter((time < before[0]) | ((time == before[0]) & (run_id < before[1])))
    return found.select(time, run_id).top_k(limit, by=[time, run_id]).collect().rows()


def is_abandoned(filters: RunFilter) -> pl.Expr:
    return (pl.col("idle_since") < microseconds(filters.idle_cutoff)).fill_null(False)


def _conditions(filters: RunFilter) -> list[pl.Expr]:
    conditions = [pl.col(name) == value for name, value in filters.equal]
    conditions += [pl.col("repository").str.contains(pattern) for pattern in filters.repository_patterns]
    if filters.start:
        conditions.append(pl.col("time") >= microseconds(filters.start))
    if filters.end:
        conditions.append(pl.col("time") < microseconds(filters.end))
    if filters.is_replay is not None:
        conditions.append(pl.col("replay_id") != "" if filters.is_replay else pl.col("replay_id") == "")
    if not filters.with_subruns:
        conditions.append(~pl.col("is_subrun"))
    if filters.termination == TERMINATION_ABANDONED:
        conditions.append(is_abandoned(filters))
    elif filters.termination is not None:
        conditions.append(pl.col("termination") == filters.termination)
    if filters.termination == TERMINATION_UNSPECIFIED:
        conditions.append(~is_abandoned(filters))
    return conditions


def _has_feedback(wanted: FeedbackFilter) -> pl.Expr:
    named = pl.col("name") == wanted.name
    if wanted.value is None:
        return named
    if wanted.compare is None:
        return named & (pl.col("value") == wanted.value.text)
    return pl.all_horizontal(named, wanted.compare(pl.col("number"), wanted.value.number))
