"""Prints two runs side by side. A word that only one answer has is marked `[-so-]` or `{+so+}`, as git marks it."""

import re
from typing import Any, Literal

from google.protobuf.message import Message

from wakeline._comparison.run_comparison import ComparedRun, RunComparison
from wakeline.publisher.v1.assessment_pb2 import Finding, Severity
from wakeline_cli import terminal
from wakeline_cli.views import feedback, output
from wakeline_cli.views.table import one_line, table
from wakeline_wording import figures
from wakeline_wording import replays as wording

_BRIEF_CHARACTERS = 200
_INDENT = " " * 4
_SIDES: dict[Literal["original", "replayed"], tuple[str, str, str, str]] = {
    "original": ("Original", "[-", "-]", "red"),
    "replayed": ("New", "{+", "+}", "green"),
}
_STYLES = {"missing": "red", "lost": "red", "new": "green", "gained": "green"}


def show(comparison: RunComparison) -> None:
    heading = ["RUN", comparison.original.run.run_id, comparison.replayed.run.run_id]
    table(heading, [(label, *values) for label, values in wording.facts(comparison).items()])
    if comparison.problem:
        terminal.warning(f"{comparison.problem} The differences prove nothing.")
    if asked := wording.subject(comparison):
        output.heading("Input")
        output.line(_brief(asked))
    _answers(comparison)
    _findings(comparison)
    if comparison.tool_calls:
        output.heading("Tool calls")
    width = max((len(wording.call_change(pair)) for pair in comparison.tool_calls), default=0)
    for pair in comparison.tool_calls:
        call = _brief(f"{pair.step.name} {pair.step.input.text}")
        output.line(f"{wording.call_change(pair):<{width}}  {call}", style=_STYLES.get(pair.change, ""))
    feedback.section(comparison.feedback, "Feedback on the original")


def document(comparison: RunComparison) -> dict[str, Any]:
    found = comparison.findings
    findings = found and [
        {"change": change, "verdict": verdict, "original": _optional(old), "replayed": _optional(new)}
        for change, verdict, old, new in wording.finding_rows(comparison)
    ]
    calls = [
        {
            "change": pair.change,
            "tool": pair.step.name,
            "arguments": pair.step.input.text,
            "original_step_id": pair.original.step_id if pair.original else "",
            "replayed_step_id": pair.replayed.step_id if pair.replayed else "",
            "divergence": _optional(pair.divergence),
        }
        for pair in comparison.tool_calls
    ]
    return {
        "original": _side(comparison.original),
        "replayed": _side(comparison.replayed),
        "problem": comparison.problem,
        "answer": comparison.answer,
        "tool_calls": calls,
        "findings": findings,
        "helpful": comparison.helpful,
        **feedback.document(comparison.feedback),
    }


def _answers(comparison: RunComparison) -> None:
    output.heading(f"Answer: {comparison.answer}")
    if comparison.answer == "same":
        output.line(comparison.replayed.answer or "It is empty.")
        return
    for side, (label, opening, closing, style) in _SIDES.items():
        output.line(label, style="dim")
        if comparison.answer == "unknown":
            answer = getattr(comparison, side).answer
            output.line("It was not recorded in full." if answer is None else answer, indent=len(_INDENT))
            continue
        pieces = [(_INDENT, "")]
        for before, marked, after in (change.split(side) for change in comparison.answer_changes):
            pieces += [(before, ""), (marked and opening + marked + closing, style), (after, "")]
        terminal.stdout.print(*((re.sub("\r?\n", f"\n{_INDENT}", text), how) for text, how in pieces if text))


def _findings(comparison: RunComparison) -> None:
    if rows := wording.finding_rows(comparison):
        output.heading("Findings")
    for change, verdict, old, new in rows:
        finding = new or old or Finding()
        about = [figures.finding_location(finding), figures.enum_label(Severity, finding.severity), verdict]
        output.line(one_line(f"{change}: {', '.join(filter(None, about))}"), style=_STYLES.get(change, ""))
        output.line(_brief(finding.body.strip().partition("\n\n")[0]), indent=len(_INDENT))


def _side(side: ComparedRun) -> dict[str, Any]:
    return output.to_dict(side.run) | {"answer": side.answer, "seconds": side.seconds}


def _optional(message: Message | None) -> dict[str, Any] | None:
    return None if message is None else output.to_dict(message)


def _brief(text: str) -> str:
    line = one_line(text[: 8 * _BRIEF_CHARACTERS])
    return line if len(line) <= _BRIEF_CHARACTERS else f"{line[:_BRIEF_CHARACTERS]}…"
