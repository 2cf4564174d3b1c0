"""Turns runs into the rows of the columnar tables."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import UTC
from typing import Any

import polars as pl

from wakeline._usage_tally import COUNTS, Tally
from wakeline_trajectory.columnar.frames import AMOUNTS, FLAGS, SCHEMAS, Frames, microseconds
from wakeline_trajectory.domain.feedback import ValueCount
from wakeline_trajectory.domain.run import Run
from wakeline_trajectory.domain.tool_usage import FAILED, UNTIMED

Row = tuple[Any, ...]

# A trillion dollars. A greater cost is cut to this and marked incomplete, so that no sum overflows 128 bits.
_MAX_COST = 10**30


def frames_of(runs: Collection[Run], slots: Mapping[str, int], feedback: Mapping[str, Sequence[ValueCount]]) -> Frames:
    """Builds the tables for these runs, in order of slot. Each run's subruns must be among them."""
    families = _families(runs)
    rows: dict[str, list[Row]] = {name: [] for name in SCHEMAS}
    for run in sorted(runs, key=lambda run: slots[run.run_id]):
        slot, subruns = slots[run.run_id], families.get(run.run_id)
        family = [run, *(subruns or ())]
        rows["usage"] += _usage_rows(slot, run, subruns)
        rows["ids"].append((slot, run.run_id))
        rows["labels"] += [(slot, *label) for label in run.header.labels.items()]
        rows["tools"] += _tool_rows(slot, family)
        rows["feedback"] += [(slot, *count) for each in family for count in feedback.get(each.run_id, ())]
    return {name: pl.DataFrame(rows[name], schema, orient="row") for name, schema in SCHEMAS.items()}


def _families(runs: Collection[Run]) -> dict[str, list[Run]]:
    """Returns the subruns of each run that no other includes. A subrun whose root has not arrived is such a run."""
    by_id = {run.run_id: run for run in runs}
    families: dict[str, list[Run]] = {}
    # A subrun's id extends its ancestors', so it sorts after them.
    for run_id, run in sorted(by_id.items()):
        ancestors = (run_id[:end] for end, mark in enumerate(run_id) if mark == ".") if run.header.root_run_id else ()
        top = next((each for each in ancestors if each in families and by_id[each].includes(run)), None)
        if top is None:
            families[run_id] = []
        else:
            families[top].append(run)
    return families


def _usage_rows(slot: int, run: Run, subruns: Sequence[Run] | None) -> Iterator[Row]:
    header, time = run.header, run.sort_time
    shared = (
        *(slot, microseconds(time), time.astimezone(UTC).date().isoformat()),
        *(header.owner, header.agent_id, header.agent_version, header.pull_request.partition("#")[0], header.replay_id),
        *(subruns is None, None if header.termination else microseconds(run.update_time)),
    )
    duration = None
    if header.termination and header.start_time and header.end_time:
        duration = max(0, microseconds(header.end_time) - microseconds(header.start_time))
    by_model = {header.model: Tally(runs=1)} if subruns is None else run.usage_by_model(subruns)
    for model, tally in by_model.items():
        ending = (header.termination, duration) if model == header.model else (None, None)
        yield (*shared, model, *ending, *_counters(tally))


def _counters(tally: Tally) -> Row:
    if tally["cost"] > _MAX_COST:
        tally = Tally(tally, cost=_MAX_COST, cost_minimum=min(tally["cost_minimum"], _MAX_COST), cost_gaps=1)
    return (sum(FLAGS.get(name, 0) for name in tally), *(tally.get(name, 0) for name in (*COUNTS, *AMOUNTS)))


def _tool_rows(slot: int, family: Sequence[Run]) -> Iterator[Row]:
    by_tool = defaultdict(list)
    for run in family:
        for tool, counts in (run.by_tool or {}).items():
            by_tool[tool].append(counts)
    for tool, parts in by_tool.items():
        counts = Tally.total(parts)
        runs_and_failed = 1, counts.pop(FAILED, 0)
        for duration, calls in counts.items():
            yield slot, tool, None if duration == UNTIMED else int(duration), calls, *runs_and_failed
            runs_and_failed = 0, 0
