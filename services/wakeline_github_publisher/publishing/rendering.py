"""The text of what is published."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from urllib.parse import quote

from wakeline.publisher.v1.assessment_pb2 import SIDE_BASE, Assessment, Category, Finding, Severity
from wakeline_github_publisher.entities.task import Task
from wakeline_github_publisher.safe_markdown import blocks_of, code, fenced, fit, inert
from wakeline_wording.figures import plural

# GitHub takes 65,536 characters in a comment and 65,535 bytes in a check. This leaves room for a footer.
_MAX_BYTES = 62_000
_CUT = "_Cut to fit GitHub's limit. The run holds the whole review._"
_MAX_PATHS_SHOWN = 20
_MAX_EARLIER_SHOWN = 10
_MARKER = re.compile(r"<!-- (wakeline:[\w:]{1,100}) -->\Z")

INCOMPLETE = "Incomplete review"
SUPERSEDED = "Replaced by a later review"
FIXED = "The latest complete review no longer finds this."

_WHY_CLOSED = {
    "erased": "The review was withdrawn.",
    "stale_head": "A newer commit replaced this one before its review was published.",
    "superseded": "A later review replaced this one.",
    "closed": "The pull request was closed.",
    "no_assessment": "The review failed: the agent ended without submitting it.",
    "run_failed": "The review failed: the agent stopped with an error.",
    "attachment_expired": "The review failed: the agent stopped answering.",
}


@dataclass(frozen=True, slots=True)
class Verdict:
    """What a completed check shows."""

    conclusion: str
    title: str
    summary: str


@dataclass(frozen=True, slots=True)
class Placement:
    """Where the findings that are published have gone."""

    inline: Sequence[Finding] = ()
    # Those that an earlier review already has a thread for, with its URL.
    carried: Sequence[tuple[Finding, str]] = ()
    others: Sequence[Finding] = ()


@dataclass(frozen=True, slots=True)
class Links:
    public_url: str = ""
    earlier_reviews: Sequence[str] = ()

    def run(self, task: Task) -> str | None:
        return f"{self.public_url}/runs/{quote(task.run_id, safe='')}" if self.public_url and task.run_id else None

    def cause(self, task: Task, finding: Finding) -> str:
        """A paragraph that leads to the model call that made the finding."""
        run = self.run(task)
        return f"\n\n[Why it said this]({run}/cause?finding={quote(finding.key, safe='')})" if run else ""

    def footer(self, task: Task) -> str:
        parts = [f"Commit {task.head_sha}."] if task.head_sha else []
        if run := self.run(task):
            parts.append(f"[The task]({self.public_url}/tasks/{task.task_id}). [Why, and what it cost]({run}).")
        else:
            parts.append(f"The task: {code(f'wakeline reviews show {task.task_id}')}.")
            parts += [f"Why, and what it cost: {code(f'wakeline why {task.run_id}')}."] if task.run_id else []
        if earlier := [f"[{n}]({url})" for n, url in enumerate(self.earlier_reviews, 1)][-_MAX_EARLIER_SHOWN:]:
            parts.append(f"Earlier reviews: {', '.join(earlier)}.")
        return " ".join(parts)


def marked(body: str, marker: str) -> str:
    return f"{body}\n\n<!-- {marker} -->"


def marker_of(body: str | None) -> str:
    """Only the last line counts. Text that merely quotes a marker can never be last."""
    found = _MARKER.search((body or "").rstrip()[-200:])
    return found[1] if found else ""


def prose(markdown: str) -> str:
    return fit(blocks_of(inert(markdown)), _MAX_BYTES, _CUT)


def summary(task: Task, assessment: Assessment, placed: Placement, links: Links) -> str:
    heading = f"## {code(task.reviewer)}: {_title(assessment)}"
    blocks = [heading, *_account(assessment), _counts(assessment, placed), *_coverage(assessment)]
    if placed.carried:
        blocks += ["### Still open from earlier reviews"]
        blocks += [f"{_label(finding)} at {_place(finding)}: [thread]({url})" for finding, url in placed.carried]
    return f"{fit(itertools.chain(blocks, _not_inline(placed.others)), _MAX_BYTES, _CUT)}\n\n{links.footer(task)}"


def pointer_to_check(task: Task, links: Links) -> str:
    """Ends a progress comment where the policy publishes no summary."""
    return f"{code(task.reviewer)} has finished. Its check has the result.\n\n{links.footer(task)}"


def review(task: Task, inline: int) -> str:
    return f"{code(task.reviewer)} has {plural(inline, 'finding')} on {task.head_sha}."


def finding_comment(task: Task, finding: Finding, links: Links) -> str:
    blocks = [_label(finding), *blocks_of(inert(finding.body)), _suggestion(finding, inline=True)]
    return marked(fit(blocks, _MAX_BYTES, _CUT) + links.cause(task, finding), task.finding_marker(finding.key))


def assessed(
    task: Task, assessment: Assessment, conclusion: str, links: Links, others: Sequence[Finding] = ()
) -> Verdict:
    """`others` are the findings that have no other place, because the policy publishes no summary."""
    text = fit(itertools.chain(_account(assessment), _not_inline(others)), _MAX_BYTES, _CUT)
    return Verdict(conclusion, _title(assessment), f"{text}\n\n{links.footer(task)}")


def failure(task: Task, links: Links) -> str:
    why = _WHY_CLOSED.get(task.reason, "The review failed: it could not be published.")
    if task.reason == "run_failed" and not task.expects_review:
        why = "The agent failed before it answered."
    return f"{why}\n\n{links.footer(task)}"


def _not_inline(findings: Sequence[Finding]) -> Iterator[str]:
    """Lazily, because only the first few of 300 long ones can fit."""
    if findings:
        yield "### Findings that are not inline"
    for finding in findings:
        yield f"{_label(finding)} at {_place(finding)}\n\n{inert(finding.body)}"
        yield _suggestion(finding, inline=False)


def _suggestion(finding: Finding, *, inline: bool) -> str:
    """It can be committed only beside its lines, and only if GitHub gets exactly what the agent wrote."""
    if not finding.HasField("suggestion"):
        return ""
    # Markdown holds no NUL, and takes a carriage return for the end of a line.
    shown = re.sub(r"\0|\r(?!\n)", "\ufffd", finding.suggestion)
    if inline and shown == finding.suggestion:
        return fenced(shown, "suggestion")
    return f"Suggested change:\n\n{fenced(shown)}" if shown else "Suggested change: delete these lines."


def _title(assessment: Assessment) -> str:
    return f"Score {assessment.score}/5" if assessment.complete else INCOMPLETE


def _account(assessment: Assessment) -> list[str]:
    return [*blocks_of(inert(assessment.summary)), *blocks_of(inert(assessment.rationale))]


def _counts(assessment: Assessment, placed: Placement) -> str:
    counts = {"inline": len(placed.inline), "still open": len(placed.carried), "below": len(placed.others)}
    counts["held back by the policy"] = len(assessment.findings) - sum(counts.values())
    return f"**Findings:** {', '.join(f'{count} {where}' for where, count in counts.items() if count) or 'none'}."


def _coverage(assessment: Assessment) -> list[str]:
    omitted = assessment.coverage.omitted_paths
    blocks = [f"**Coverage:** {plural(len(assessment.coverage.reviewed_paths), 'file')} reviewed."]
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
