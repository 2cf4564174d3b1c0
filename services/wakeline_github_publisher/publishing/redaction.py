"""Removes secrets from a model's text and from diff excerpts, before the publisher stores or posts them.

That text outlives the session and the run that it came from. The functions are slow, so call them in a thread.
"""

import copy
import hashlib
from collections.abc import Sequence
from typing import Any

from wakeline.publisher.v1.assessment_pb2 import Assessment, DiffExcerpt, Finding
from wakeline_chassis.secret_redaction import redact
from wakeline_wording.safe_markdown import fenced, without_suggestions

_ALTERED_SUGGESTION = "The suggested change held a secret, which was removed, so it cannot be committed as it is:"


def redacted_request(request: Any) -> Any:
    """Returns a copy of a write tool's request with its secrets removed. Redacting the copy again changes nothing."""
    redacted = copy.copy(request)
    if hasattr(redacted, "body"):
        redacted.body = _redacted_markdown(redacted.body)
    elif hasattr(redacted, "assessment"):
        _redact_assessment(redacted.assessment)
    return redacted


def redacted_lines(lines: Sequence[str]) -> list[str]:
    """Redacts consecutive lines together, because a private key spans several, and returns as many lines as it got."""
    return redact("\n".join(lines), keep_lines=True).split("\n") if lines else []


def redacted_patch(patch: str) -> str:
    """Redacts a unified diff, keeping each line's position and its leading `+`, `-` or space."""
    lines = patch.split("\n")
    signs = [line[:1] if line.startswith((" ", "+", "-")) else line for line in lines]
    texts = redacted_lines([line.removeprefix(sign) for line, sign in zip(lines, signs, strict=True)])
    return "\n".join(sign + text for sign, text in zip(signs, texts, strict=True))


def clear_secret_quote(finding: Finding, excerpt: DiffExcerpt) -> None:
    """Drops a quote whose surroundings held a secret: lines from the middle of a key do not look like one alone."""
    if any("[redacted]" in line.text for line in excerpt.lines):
        finding.ClearField("quote")


def show_suggestion_as_code(finding: Finding, reason: str) -> None:
    """Moves a finding's suggestion into its body, because a `suggestion` can be committed with one click."""
    finding.body = without_suggestions(finding.body)
    if finding.HasField("suggestion"):
        finding.body += f"\n\n{reason}\n\n{fenced(finding.suggestion) if finding.suggestion else 'Delete these lines.'}"
        finding.ClearField("suggestion")
        finding.ClearField("delete_lines")


def _redact_assessment(assessment: Assessment) -> None:
    assessment.summary = _redacted_markdown(assessment.summary)
    assessment.rationale = _redacted_markdown(assessment.rationale)
    for index, limitation in enumerate(assessment.coverage.limitations):
        assessment.coverage.limitations[index] = _redacted_markdown(limitation)
    for finding in assessment.findings:
        _redact_finding(finding)


def _redact_finding(finding: Finding) -> None:
    if redact(finding.key) != finding.key:
        # A key must stay unique, and the same in a later review.
        finding.key = f"redacted-{hashlib.sha256(finding.key.encode()).hexdigest()[:16]}"
    finding.body, finding.quote = _redacted_markdown(finding.body), redact(finding.quote)
    if (suggestion := redact(finding.suggestion)) != finding.suggestion:
        finding.suggestion = suggestion
        show_suggestion_as_code(finding, _ALTERED_SUGGESTION)


def _redacted_markdown(markdown: str) -> str:
    redacted = redact(markdown)
    return markdown if redacted == markdown else without_suggestions(redacted)
