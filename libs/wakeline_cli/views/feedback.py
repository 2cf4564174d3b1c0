"""Prints feedback, as a table or as a section of a run."""

from collections.abc import Sequence

from wakeline.trajectory.v1.feedback_pb2 import Feedback
from wakeline_cli.command_hints import command
from wakeline_cli.views import listing, output
from wakeline_cli.views.table import one_line
from wakeline_wording import feedback, figures

_ITEMS_IN_A_SECTION = 20

COLUMNS: listing.Columns = {
    "FEEDBACK": feedback.judgement,
    "ON": feedback.target,
    "AUTHOR": lambda each: each.author,
    "UPDATED": lambda each: figures.timestamp(each.update_time),
    "COMMENT": lambda each: each.comment,
}


def section(items: Sequence[Feedback], title: str = "Feedback") -> None:
    if items:
        output.heading(title)
    for each in items[:_ITEMS_IN_A_SECTION]:
        output.line(summary(each))
        if each.comment:
            output.line(each.comment, indent=4, style="dim")
    if rest := items[_ITEMS_IN_A_SECTION:]:
        see = command("feedback", "list", rest[0].run_id)
        output.line(f"And {len(rest):,} more. See: {see} --limit {len(items)}", style="dim")


def summary(of: Feedback) -> str:
    return one_line(f"{feedback.judgement(of)} on {feedback.target(of)}, from {of.author}")


def document(items: Sequence[Feedback]) -> dict[str, object]:
    return {"feedback": [output.to_dict(each) for each in items]}
