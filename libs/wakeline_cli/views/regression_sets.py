"""Prints regression sets, as a table or one with its runs."""

from collections.abc import Sequence

from wakeline._regression_sets import name_of
from wakeline.trajectory.v1.regression_set_pb2 import RegressionSet
from wakeline.trajectory.v1.run_pb2 import Run
from wakeline_cli import terminal
from wakeline_cli.command_hints import command
from wakeline_cli.views import listing, output, run
from wakeline_wording import figures, regression_sets

COLUMNS: listing.Columns = {
    "SET": name_of,
    "RUNS": lambda each: f"{each.run_count:,}",
    "LOST": lambda each: f"{each.lost_run_count:,}",
    "RETENTION": regression_sets.retention,
    "CREATED": lambda each: figures.timestamp(each.create_time),
    "DESCRIPTION": lambda each: each.description,
}


def explain_losses(found: RegressionSet) -> str:
    accept = command("sets", "remove", name_of(found), "--lost")
    return f"{regression_sets.losses(found)} To replay the rest, first run: {accept}"


def warn_unless_exempt(found: RegressionSet) -> None:
    if not found.exempt_from_retention:
        exempt = command("sets", "exempt", f"{found.owner}/{found.name}")
        terminal.warning(f"{regression_sets.explain_retention(found).removesuffix('.')}: {exempt}")


def overview(found: RegressionSet, runs: Sequence[Run]) -> None:
    facts = {"About": found.description, "Owner": found.owner, "Created": figures.timestamp(found.create_time)}
    output.fields(f"Set {found.name}", facts | {"Retention": regression_sets.explain_retention(found)})
    if found.lost_run_count:
        terminal.warning(explain_losses(found))
    if runs:
        output.heading(figures.plural(len(runs), "run"))
        listing.rows(runs, run.RUNS)
    else:
        terminal.progress(f"It has no runs. Try: {command('sets', 'add', name_of(found))} RUN")
