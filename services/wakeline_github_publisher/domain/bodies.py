"""The text of what is published."""

from collections.abc import Sequence
from dataclasses import dataclass

from wakeline.publisher.v1.assessment_pb2 import SIDE_BASE, Assessment, Category, Finding, Severity
from wakeline_github_publisher.domain.markdown import blocks_of, code, fenced, fit, inert, redacted
from wakeline_github_publisher.domain.task import Task

# GitHub takes 65,536 characters in a comment and 65,535 bytes in a check. This leaves room for a footer.
_MAX_BYTES = 64_000
_CUT = "_Cut to fit GitHub's limit. The run holds the whole review._"
_MAX_PATHS_SHOWN = 20

_WHY_CLOSED = {
    "stale_head": "A newer commit replaced this one before its review was published.",
    "no_assessment": "The agent ended without submitting a review.",
    "attachment_expired": "The agent stopped answering before it submitted a review.",
}


@dataclass(frozen=True, slots=True)
class Verdict:
    """What a completed check shows."""

    conclusion: str
    title: str
    summary: str


def carries(body: str, marker: str) -> bool:
    """Only the last line counts. Text that merely quotes a marker can never be last."""
    return body.rstrip().endswith(f"<!-- {marker} -->")


def summary_comment(task: Task, assessment: Assessment, inline: int, others: Sequence[Finding]) -> str:
    heading = f"## {code(task.reviewer)}: {_title(assessment)}"
    blocks = [heading, *_account(assessment), _counts(assessment, inline, others), *_coverage(assessment)]
    if others:
        blocks += ["### Findings that are not inline"]
        blocks += [f"{_label(finding)} at {_place(finding)}\n\n{inert(finding.body)}" for finding in others]
    return _marked(f"{fit(blocks, _MAX_BYTES, _CUT)}\n\n{_footer(task)}", task.marker("summary"))


def review_body(task: Task, inline: int) -> str:
    return _marked(f"{code(task.reviewer)} has {_plural(inline, 'finding')} on {task.head_sha}.", task.marker("review"))


def finding_comment(task: Task, finding: Finding) -> str:
    blocks = [_label(finding), *blocks_of(inert(finding.body))]
    if finding.HasField("suggestion"):
        suggestion = redacted(finding.suggestion).removesuffix("\n").replace("\0", "\ufffd")
        blocks.append(fenced(suggestion, "suggestion"))
    return _marked(fit(blocks, _MAX_BYTES, _CUT), task.marker("finding", finding.key))


def assessed(task: Task, assessment: Assessment, conclusion: str) -> Verdict:
    return Verdict(conclusion, _title(assessment), f"{fit(_account(assessment), _MAX_BYTES, _CUT)}\n\n{_footer(task)}")


def not_assessed(task: Task, conclusion: str) -> Verdict:
    why = _WHY_CLOSED.get(task.reason, "The review could not be published.")
    return Verdict(conclusion, "Incomplete review", f"{why}\n\n{_footer(task)}")


def _title(assessment: Assessment) -> str:
    return f"Score {assessment.score}/5" if assessment.complete else "Incomplete review"


def _account(assessment: Assessment) -> list[str]:
    return [*blocks_of(inert(assessment.summary)), *blocks_of(inert(assessment.rationale))]


def _counts(assessment: Assessment, inline: int, others: Sequence[Finding]) -> str:
    held_back = len(assessment.findings) - inline - len(others)
    counts = [(inline, "inline"), (len(others), "below"), (held_back, "under the minimum severity")]
    return "**Findings:** " + (", ".join(f"{count} {where}" for count, where in counts if count) or "none") + "."


def _coverage(assessment: Assessment) -> list[str]:
    omitted = assessment.coverage.omitted_paths
    blocks = [f"**Coverage:** {_plural(len(assessment.coverage.reviewed_paths), 'file')} reviewed."]
    if omitted:
        more = f" and {len(omitted) - _MAX_PATHS_SHOWN} more" if len(omitted) > _MAX_PATHS_SHOWN else ""
        blocks.append(f"**Not reviewed:** {', '.join(map(code, omitted[:_MAX_PATHS_SHOWN]))}{more}.")
    if assessment.coverage.limitations:
        blocks += ["**Limitations**", *map(inert, assessment.coverage.limitations)]
    return blocks


def _label(finding: Finding) -> str:
    severity = Severity.Name(finding.severity).removeprefix("SEVERITY_").capitalize()
    return f"**{severity}** ({Category.Name(finding.category).removeprefix('CATEGORY_').lower()})"


def _place(finding: Finding) -> str:
    return code(f"{finding.path}:{finding.line}") + (" of the base" if finding.side == SIDE_BASE else "")


def _footer(task: Task) -> str:
    run = f" To see why, and what it cost: {code(f'wakeline why {task.run_id}')}" if task.run_id else ""
    return f"Commit {task.head_sha}.{run}"


def _marked(body: str, marker: str) -> str:
    return f"{body}\n\n<!-- {marker} -->"


def _plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
