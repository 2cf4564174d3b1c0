"""The five tables that hold runs column by column, and their encoding as Parquet.

Each run has a number, its slot, by which the tables are joined. A root's rows include what its subruns used.
"""

import io
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta

import polars as pl

from wakeline._usage_tally import CACHE_WRITE_1H, COUNTERS, COUNTS, TOKENS

# Tables by their names in `SCHEMAS`.
Frames = Mapping[str, pl.DataFrame]
LazyFrames = Mapping[str, pl.LazyFrame]

AMOUNTS = (*TOKENS, CACHE_WRITE_1H, "cost", "cost_minimum")
# Of the other counters of a `Tally`, only whether they are zero matters. So each is one bit of the column `flags`.
# Stored data depends on the order.
FLAGS = {name: 1 << bit for bit, name in enumerate(name for name in COUNTERS if name not in (*COUNTS, *AMOUNTS))}
# Times and durations are in microseconds.
SCHEMAS = {
    # A row for each model that a run used. `runs` is 1 in the row of the run's own model, which alone has a
    # termination and a duration.
    "usage": pl.Schema(
        {
            "slot": pl.Int64,
            "time": pl.Int64,
            **dict.fromkeys(("day", "owner", "agent_id", "agent_version", "repository", "replay_id"), pl.String),
            # A subrun's row has no usage, and serves only to list it.
            "is_subrun": pl.Boolean,
            # When the run last changed, if it has not ended.
            "idle_since": pl.Int64,
            "model": pl.String,
            "termination": pl.Int8,
            "duration": pl.Int64,
            "flags": pl.UInt16,
            **dict.fromkeys(COUNTS, pl.Int64),
            **dict.fromkeys(AMOUNTS, pl.Int128),
        }
    ),
    "ids": pl.Schema({"slot": pl.Int64, "run_id": pl.String}),
    "labels": pl.Schema({"slot": pl.Int64, "key": pl.String, "value": pl.String}),
    # A row for each duration of a run's calls to a tool. `runs` and `failed` are set in the first of those rows.
    "tools": pl.Schema(
        {"slot": pl.Int64, "tool": pl.String, **dict.fromkeys(("duration", "ended", "runs", "failed"), pl.Int64)}
    ),
    # A row for each value that a run was given under a name.
    "feedback": pl.Schema(
        {"slot": pl.Int64, "name": pl.String, "value": pl.String, "number": pl.Float64, "count": pl.Int64}
    ),
}

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


def microseconds(time: datetime) -> int:
    return (time - _EPOCH) // _MICROSECOND


def has_slot_of(rows: pl.DataFrame) -> pl.Expr:
    return _by_slot(rows["slot"], pl.repeat(True, rows.height, eager=True), otherwise=False)


def look_up(rows: pl.DataFrame, column: str) -> pl.Expr:
    """Gives each row the `column` of the one of `rows` that has its slot, or null if none has."""
    positions = pl.int_range(rows.height, dtype=pl.UInt32, eager=True)
    return pl.lit(rows[column]).gather(_by_slot(rows["slot"], positions, otherwise=None))


def _by_slot(slots: pl.Series, values: pl.Series, *, otherwise: bool | None) -> pl.Expr:
    """The slots of a few chunks are close together, so indexing an array is several times as fast as a join."""
    # The array has a spare place at each end, which stands for all the slots beyond it.
    ends = slots.to_frame().select(first=pl.min("slot") - 1, last=pl.max("slot") + 1)
    first, last = ends.row(0) if len(slots) else (0, 1)
    array = pl.repeat(otherwise, last - first + 1, dtype=values.dtype, eager=True).scatter(slots - first, values)
    return pl.lit(array).gather(pl.col("slot").clip(first, last) - first)


def encode(frame: pl.DataFrame) -> bytes:
    encoded = io.BytesIO()
    # LZ4 takes a third more space than Zstandard, and is read five times as fast.
    frame.write_parquet(encoded, compression="lz4", statistics=False)
    return encoded.getvalue()


def scan(encoded: Mapping[str, Sequence[bytes]]) -> LazyFrames:
    """Opens the encoded tables of several chunks as one. A query decodes only the columns that it uses."""
    return {name: pl.scan_parquet(list(files)) for name, files in encoded.items()}
