"""Prints replays: as a list, and one with its runs and totals."""

from typing import Any

from wakeline._comparison.replay_comparison import ReplayComparison
from wakeline._comparison.totals import ReplayedRun
from wakeline.type.v1.usage_pb2 import Cost
from wakeline_cli import terminal
from wakeline_cli.command_hints import invocation
from wakeline_cli.views import listing, output, run_comparison
from wakeline_wording import figures
from wakeline_wording import replays as wording

REPLAYS: listing.Columns = {
    "REPLAY": lambda each: each.replay_id,
    "STARTED": lambda each: figures.timestamp(each.create_time),
    "STATUS": wording.status,
    "PROFILE": lambda each: each.profile,
    "RUNS": lambda each: wording.progress(each.progress),
}
_RUNS: listing.Columns = {
    "ORIGINAL": lambda each: each.replay_run.source_run_id,
    "NEW RUN": lambda each: each.replay_run.run_id,
    "FEEDBACK": lambda each: wording.thumbs(each.comparison),
    "RESULT": wording.outcome,
    "DETAILS": wording.summary,
}


def show(comparison: ReplayComparison) -> None:
    """Prints a replay with a row for each run, or its only run side by side. The totals come last."""
    replay, runs = comparison.replay, comparison.runs
    facts = {
        "Profile": f"{replay.profile}, on {replay.model}",
        "Runs": wording.progress(replay.progress),
        "Stopped": replay.error.message,
        "Spent": wording.spent(replay),
        "Page": replay.url,
    }
    output.fields(f"Replay {replay.replay_id}: {wording.status(replay)}", facts)
    terminal.stdout.print()
    if len(runs) == 1 and runs[0].comparison:
        run_comparison.show(runs[0].comparison)
    else:
        listing.rows(runs, _RUNS)
        if any(each.replay_run.run_id for each in runs):
            terminal.progress(f"To see a run beside its original: {invocation()} runs compare NEW_RUN")
    terminal.stdout.print()
    output.fields("Totals of the runs that were compared", wording.totals(comparison.totals))


def document(comparison: ReplayComparison) -> dict[str, Any]:
    totals = {
        name: output.to_dict(value) if isinstance(value, Cost) else value
        for name, value in vars(comparison.totals).items()
    }
    return output.to_dict(comparison.replay) | {"totals": totals, "runs": [_run(each) for each in comparison.runs]}


def _run(run: ReplayedRun) -> dict[str, Any]:
    compared = run_comparison.document(run.comparison) if run.comparison else None
    return output.to_dict(run.replay_run) | {"problem": run.problem, "comparison": compared}
