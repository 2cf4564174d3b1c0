"""Replaces the rows of changed runs in a chunk of the columnar tables, and finds what those runs newly used."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import polars as pl

from wakeline._usage_tally import TOKENS, Tally
from wakeline_trajectory.columnar.frames import SCHEMAS, Frames, encode


class Revised(NamedTuple):
    # The encoded tables that differ from the stored ones.
    encoded: dict[str, bytes]
    # The bytes that the tables take in memory, which is 0 if they hold no run.
    size: int
    # The least and the greatest sort time, in microseconds.
    times: tuple[int, int]
    # The usage rows that were taken out.
    replaced: pl.DataFrame


class UsageChange(NamedTuple):
    day: str
    model: str
    is_replay: bool
    # False for a run that an earlier release stored, and that is only now added to the tables.
    is_recent: bool
    # The change in tokens and cost, which is negative if they were counted again and found to be less.
    tally: Tally


def revise(stored: Mapping[str, Sequence[bytes]], new: Frames, changed: Collection[int], slots: range) -> Revised:
    """Joins stored chunks into the chunk of `slots`, in which `new` replaces the rows of the `changed` slots."""
    is_changed = pl.col("slot").is_in(pl.Series(changed, dtype=pl.Int64).implode())
    is_ours = pl.col("slot").is_between(slots.start, slots.stop, closed="left")
    old = {
        name: pl.read_parquet(list(files)) if (files := stored[name]) else schema.to_frame()
        for name, schema in SCHEMAS.items()
    }
    frames, encoded = {}, {}
    for name in SCHEMAS:
        incoming = new[name].filter(is_ours)
        frames[name] = pl.concat([old[name].filter(~is_changed), incoming])
        if len(stored[name]) != 1 or not old[name].filter(is_changed).equals(incoming):
            encoded[name] = encode(frames[name].sort("slot", maintain_order=True))
    size = sum(int(frame.estimated_size()) for frame in frames.values()) if frames["ids"].height else 0
    times = frames["usage"].select(first=pl.col("time").min(), last=pl.col("time").max()).row(0)
    return Revised(encoded, size, times, old["usage"].filter(is_changed))


def usage_changes(
    new: pl.DataFrame, replaced: Sequence[pl.DataFrame], backfilled: Collection[int]
) -> list[UsageChange]:
    """Compares runs' new usage rows with their old ones. Removing a run is no change, as its cost was still spent."""
    amounts = (*TOKENS, "cost")
    undone = (each.join(new, on="slot", how="semi").with_columns(pl.col(amounts) * -1) for each in replaced)
    is_recent = ~pl.col("slot").is_in(pl.Series(backfilled, dtype=pl.Int64).implode())
    grouped = pl.concat([new, *undone]).group_by("day", "model", pl.col("replay_id") != "", is_recent)
    return [
        UsageChange(day, model, is_replay, recent, Tally.of(dict(zip(amounts, sums, strict=True))))
        for day, model, is_replay, recent, *sums in grouped.agg(pl.col(amounts).sum()).iter_rows()
        if any(sums)
    ]
