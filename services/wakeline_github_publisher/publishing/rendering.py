"""Renders the Markdown of the summaries, inline comments, checks and failure notices that are posted to GitHub."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from urllib.parse import quote

from wakeline.publisher.v1.assessment_pb2 import SIDE_BASE, Assessment, Category, Finding, Severity
from wakeline_github_publisher.entities.markers import with_marker
from wakeline_github_publisher.entities.task import Task
from wakeline_wording import skipped_files
from wakeline_wording.figures import plural
from wakeline_wording.safe_markdown import blocks_of, code, fenced, first_sentence, fit, sanitize

# GitHub takes 65,536 characters in a comment and 65,535 bytes in a check. This leaves room for a footer.
_MAX_BYTES = 62_000
_TRUNCATION_NOTE = "_Cut to fit GitHub's limit. The run holds the whole review._"
_fit = partial(fit, max_bytes=_MAX_BYTES, note=_TRUNCATION_NOTE)
_MAX_PATHS_SHOWN = 20
_MAX_EARLIER_SHOWN = 10
_MAX_FINDINGS_LISTED = 50

INCOMPLETE = "Incomplete review"
SUPERSEDED = "Replaced by a later review"
REJECTED = "Rejected by an operator"
UNPOSTED = ", comments not posted yet"

_FAILURE_NOTICES = {
    "erased": "The review was withdrawn.",
    "stale_head": "The pull request got a newer commit or another base branch before this review was published.",
    "base_changed": "The base branch has changed since the review, and the policy does not review the new diff.",
    "group_destroyed": "The merge queue dropped this group before its pull requests' reviews had ended.",
    "superseded": "A later review replaced this one.",
    "rejected": "An operator rejected this review.",
    "cancelled": "An operator cancelled this review's publication.",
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
    # Findings that already have a thread from an earlier review.
    carried: Sequence[Finding] = ()
    others: Sequence[Finding] = ()
    # The URL of each inline or carried finding's thread, by the finding's key.
    thread_urls: Mapping[str, str] = field(default_factory=dict)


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
        if self.job_url and not task.run_id:
            parts.append(f"[This job]({self.job_url}) finished posting the review of a job that was interrupted.")
        elif self.job_url:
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


def plain_comment(markdown: str) -> str:
    return _fit(blocks_of(sanitize(markdown)))


def summary(task: Task, assessment: Assessment, placed: Placement, links: Links, note: str = "") -> str:
    heading = f"## {code(task.reviewer)}: {_title(assessment)}"
    blocks = [
        heading,
        *filter(None, [note]),
        *blocks_of(sanitize(assessment.summary)),
        _counts(assessment, placed),
        _finding_list(placed),
    ]
    blocks += [*_coverage(assessment), *blocks_of(sanitize(assessment.rationale))]
    return f"{_fit(itertools.chain(blocks, _not_inline(task, placed.others, links)))}\n\n{links.footer(task)}"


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
    text = _fit(itertools.chain(_explanation(assessment), _not_inline(task, others, links)))
    return Verdict(conclusion, _title(assessment), f"{text}\n\n{links.footer(task)}")


def unposted(verdict: Verdict) -> Verdict:
    """Renders a job's check for as long as its comments are still to come."""
    note = "The job is posting this review. If it has stopped, re-run it, which calls no model."
    return Verdict(verdict.conclusion, verdict.title + UNPOSTED, f"{note}\n\n{verdict.summary}")


def failure_title(task: Task) -> str:
    return {"superseded": SUPERSEDED, "rejected": REJECTED}.get(task.reason, INCOMPLETE)


def carried_over_notice(task: Task) -> str:
    return (
        f"Carried over from the review of {task.carried_over.head_sha}, because the pull request's own changes are the"
        " same. No model was asked again."
    )


def rejections_notice(submitted: Assessment, standing: Assessment) -> str:
    """Says that rejected findings are left out of the verdict. Returns nothing if the two assessments are the same."""
    count = len(submitted.findings) - len(standing.findings)
    score = f" The score would otherwise be {submitted.score}." if submitted.score != standing.score else ""
    return f"Not counted: {plural(count, 'finding')} that a maintainer has rejected.{score}" if count else ""


def failure_notice(task: Task, links: Links) -> str:
    why = _FAILURE_NOTICES.get(task.reason, "The review failed: it could not be published.")
    if task.reason == "run_failed" and not task.expects_review:
        why = "The agent failed before it answered."
    return f"{why}\n\n{links.footer(task)}"


def _finding_list(placed: Placement) -> str:
    """Renders a line for each finding, most severe first, that links to its thread or else to its code."""
    findings = sorted([*placed.inline, *placed.carried, *placed.others], key=lambda finding: -finding.severity)
    carried = {finding.key for finding in placed.carried}
    lines = []
    for finding in findings[:_MAX_FINDINGS_LISTED]:
        location = _location(finding, placed.thread_urls.get(finding.key) or finding.permalink)
        still_open = ", still open" if finding.key in carried else ""
        gist = first_sentence(finding.body)
        lines.append(f"- **{_severity(finding)}** at {location}{still_open}{': ' if gist else ''}{gist}")
    if unlisted := len(findings) - len(lines):
        lines.append(f"- And {unlisted} more.")
    return "\n".join(lines)


def _not_inline(task: Task, findings: Sequence[Finding], links: Links) -> Iterator[str]:
    """Yields the blocks for the findings that are not inline. It is lazy, as only a few of 300 long ones can fit."""
    if findings:
        yield "### Findings that are not inline"
    for finding in findings:
        where = _location(finding, finding.permalink) + (", outside the diff" if finding.outside_diff else "")
        yield f"{_label(finding)} at {where}\n\n{sanitize(finding.body)}"
        yield _suggestion(finding, inline=False)
        yield links.explanation_link(task, finding).lstrip()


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
    texts = (*blocks_of(sanitize(assessment.summary)), *blocks_of(sanitize(assessment.rationale)))
    return [*texts, *skipped_files.as_markdown(assessment.coverage)]


def _counts(assessment: Assessment, placed: Placement) -> str:
    counts = {"inline": len(placed.inline), "still open": len(placed.carried), "below": len(placed.others)}
    counts["held back by the policy"] = len(assessment.findings) - sum(counts.values())
    return f"**Findings:** {', '.join(f'{count} {where}' for where, count in counts.items() if count) or 'none'}."


def _coverage(assessment: Assessment) -> list[str]:
    blocks = [f"**Coverage:** {plural(len(assessment.coverage.reviewed_paths), 'file')} reviewed."]
    blocks += skipped_files.as_markdown(assessment.coverage)
    if omitted := assessment.coverage.omitted_paths:
        blocks.append(f"**Not reviewed:** {_paths(omitted)}.")
    if assessment.coverage.limitations:
        blocks += ["**Limitations**", *map(sanitize, assessment.coverage.limitations)]
    return blocks


def _paths(paths: Sequence[str]) -> str:
    more = f" and {len(paths) - _MAX_PATHS_SHOWN} more" if len(paths) > _MAX_PATHS_SHOWN else ""
    return ", ".join(map(code, paths[:_MAX_PATHS_SHOWN])) + more


def _severity(finding: Finding) -> str:
    return Severity.Name(finding.severity).removeprefix("SEVERITY_").capitalize()


def _label(finding: Finding) -> str:
    return f"**{_severity(finding)}** ({Category.Name(finding.category).removeprefix('CATEGORY_').lower()})"


def _location(finding: Finding, url: str) -> str:
    lines = f"{finding.start_line}-{finding.line}" if 0 < finding.start_line < finding.line else finding.line
    place = code(f"{finding.path}:{lines}")
    return (f"[{place}]({url})" if url else place) + (" of the base" if finding.side == SIDE_BASE else "")
