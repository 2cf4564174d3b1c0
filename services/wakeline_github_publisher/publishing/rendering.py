"""Renders the Markdown of the summaries, inline comments, checks and failure notices that are posted to GitHub."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from urllib.parse import quote

from wakeline.publisher.v1.assessment_pb2 import SIDE_BASE, Assessment, Category, Finding, Severity
from wakeline_github_publisher.entities.task import Task
from wakeline_wording.figures import plural
from wakeline_wording.safe_markdown import blocks_of, code, fenced, fit, sanitize

# GitHub takes 65,536 characters in a comment and 65,535 bytes in a check. This leaves room for a footer.
_MAX_BYTES = 62_000
_TRUNCATION_NOTE = "_Cut to fit GitHub's limit. The run holds the whole review._"
_fit = partial(fit, max_bytes=_MAX_BYTES, note=_TRUNCATION_NOTE)
_MAX_PATHS_SHOWN = 20
_MAX_EARLIER_SHOWN = 10
_MARKER = re.compile(r"<!-- (wakeline:[\w:]{1,100}) -->\Z")

INCOMPLETE = "Incomplete review"
SUPERSEDED = "Replaced by a later review"
FIXED = "The latest complete review no longer finds this."

_FAILURE_NOTICES = {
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
    """The result that a completed check shows. Its `repr` is hashed into the stored `Write.version`."""

    conclusion: str
    title: str
    summary: str


@dataclass(frozen=True, slots=True)
class Placement:
    """The published findings, grouped by where they appear: inline, in an earlier thread, or in the summary."""

    inline: Sequence[Finding] = ()
    # Findings that already have a thread from an earlier review, each with that thread's URL.
    carried: Sequence[tuple[Finding, str]] = ()
    others: Sequence[Finding] = ()


@dataclass(frozen=True, slots=True)
class Links:
    public_url: str = ""
    earlier_reviews: Sequence[str] = ()
    # The workflow run that made the review, if a CI job did.
    job_url: str = ""

    def run(self, task: Task) -> str | None:
        return f"{self.public_url}/runs/{quote(task.run_id, safe='')}" if self.public_url and task.run_id else None

    def explanation_link(self, task: Task, finding: Finding) -> str:
        """Returns a Markdown link to the console's page on the model call that made the finding, if there is one."""
        run = self.run(task)
        return f"\n\n[Why it said this]({run}/cause?finding={quote(finding.key, safe='')})" if run else ""

    def footer(self, task: Task) -> str:
        parts = [f"Commit {task.head_sha}."] if task.head_sha else []
        if self.job_url:
            why = code(f"wakeline why {task.run_id}")
            parts.append(f"Why, and what it cost: import [the job's record]({self.job_url}), and run {why}.")
        elif run := self.run(task):
            parts.append(f"[The task]({self.public_url}/tasks/{task.task_id}). [Why, and what it cost]({run}).")
        else:
            parts.append(f"The task: {code(f'wakeline reviews show {task.task_id}')}.")
            parts += [f"Why, and what it cost: {code(f'wakeline why {task.run_id}')}."] if task.run_id else []
        if earlier := [f"[{n}]({url})" for n, url in enumerate(self.earlier_reviews, 1)][-_MAX_EARLIER_SHOWN:]:
            parts.append(f"Earlier reviews: {', '.join(earlier)}.")
        return " ".join(parts)


def with_marker(body: str, marker: str) -> str:
    return f"{body}\n\n<!-- {marker} -->"


def marker_of(body: str | None) -> str:
    """Returns the hidden marker at the very end of a comment. A marker that is only quoted is never last."""
    found = _MARKER.search((body or "").rstrip()[-200:])
    return found[1] if found else ""


def plain_comment(markdown: str) -> str:
    return _fit(blocks_of(sanitize(markdown)))


def summary(task: Task, assessment: Assessment, placed: Placement, links: Links) -> str:
    heading = f"## {code(task.reviewer)}: {_title(assessment)}"
    blocks = [heading, *_explanation(assessment), _counts(assessment, placed), *_coverage(assessment)]
    if placed.carried:
        blocks += ["### Still open from earlier reviews"]
        blocks += [f"{_label(finding)} at {_location(finding)}: [thread]({url})" for finding, url in placed.carried]
    return f"{_fit(itertools.chain(blocks, _not_inline(placed.others)))}\n\n{links.footer(task)}"


def see_check_notice(task: Task, links: Links) -> str:
    """Renders the final text of a progress comment when the policy publishes no summary: a pointer to the check."""
    return f"{code(task.reviewer)} has finished. Its check has the result.\n\n{links.footer(task)}"


def review_body(task: Task, inline: int) -> str:
    return f"{code(task.reviewer)} has {plural(inline, 'finding')} on {task.head_sha}."


def finding_comment(task: Task, finding: Finding, links: Links) -> str:
    blocks = [_label(finding), *blocks_of(sanitize(finding.body)), _suggestion(finding, inline=True)]
    return with_marker(_fit(blocks) + links.explanation_link(task, finding), task.finding_marker(finding.key))


def check_verdict(
    task: Task, assessment: Assessment, conclusion: str, links: Links, others: Sequence[Finding] = ()
) -> Verdict:
    """Renders a completed check. `others` are the findings to list there because the policy publishes no summary."""
    text = _fit(itertools.chain(_explanation(assessment), _not_inline(others)))
    return Verdict(conclusion, _title(assessment), f"{text}\n\n{links.footer(task)}")


def failure_notice(task: Task, links: Links) -> str:
    why = _FAILURE_NOTICES.get(task.reason, "The review failed: it could not be published.")
    if task.reason == "run_failed" and not task.expects_review:
        why = "The agent failed before it answered."
    return f"{why}\n\n{links.footer(task)}"


def _not_inline(findings: Sequence[Finding]) -> Iterator[str]:
    """Yields the blocks for the findings that are not inline. It is lazy, as only a few of 300 long ones can fit."""
    if findings:
        yield "### Findings that are not inline"
    for finding in findings:
        yield f"{_label(finding)} at {_location(finding)}\n\n{sanitize(finding.body)}"
        yield _suggestion(finding, inline=False)


def _suggestion(finding: Finding, *, inline: bool) -> str:
    """Renders a finding's suggested change. It is committable only if inline and exactly as the agent wrote it."""
    if not finding.HasField("suggestion"):
        return ""
    # Markdown holds no NUL, and takes a carriage return for the end of a line.
    shown = re.sub(r"\0|\r(?!\n)", "\ufffd", finding.suggestion)
    if inline and shown == finding.suggestion:
        return fenced(shown, "suggestion")
    return f"Suggested change:\n\n{fenced(shown)}" if shown else "Suggested change: delete these lines."


def _title(assessment: Assessment) -> str:
    return f"Score {assessment.score}/5" if assessment.complete else INCOMPLETE


def _explanation(assessment: Assessment) -> list[str]:
    return [*blocks_of(sanitize(assessment.summary)), *blocks_of(sanitize(assessment.rationale))]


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
        blocks += ["**Limitations**", *map(sanitize, assessment.coverage.limitations)]
    return blocks


def _label(finding: Finding) -> str:
    severity = Severity.Name(finding.severity).removeprefix("SEVERITY_").capitalize()
    return f"**{severity}** ({Category.Name(finding.category).removeprefix('CATEGORY_').lower()})"


def _location(finding: Finding) -> str:
    return code(f"{finding.path}:{finding.line}") + (" of the base" if finding.side == SIDE_BASE else "")
