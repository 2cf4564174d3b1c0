"""Converts reviews to SARIF 2.1.0, which code scanning and editors read."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any
from urllib.parse import quote

from wakeline.publisher.v1 import assessment_pb2
from wakeline.publisher.v1.assessment_pb2 import SIDE_BASE, Category, Finding
from wakeline_cli.review.results import ReviewResult
from wakeline_wording.figures import enum_label, finding_location
from wakeline_wording.safe_markdown import sanitize

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_LEVELS = {assessment_pb2.SEVERITY_ERROR: "error", assessment_pb2.SEVERITY_WARNING: "warning"}


def document(results: Sequence[ReviewResult]) -> dict[str, Any]:
    return {"$schema": _SCHEMA, "version": "2.1.0", "runs": [_run(result) for result in results]}


def _run(result: ReviewResult) -> dict[str, Any]:
    assessment = result.assessment
    categories = sorted({enum_label(Category, finding.category) for finding in result.findings})
    rules = [{"id": name, "shortDescription": {"text": f"A {name} problem"}} for name in categories]
    notes = [{"level": "note", "message": {"text": _escaped(each)}} for each in assessment.coverage.limitations if each]
    return {
        "tool": {"driver": {"name": "Wakeline", "version": version("wakeline"), "rules": rules}},
        # Code scanning takes what precedes the last slash as the category, which keeps two reviewers' alerts apart.
        "automationDetails": {"id": f"wakeline/{result.reviewer}/"},
        "invocations": [{"executionSuccessful": assessment.complete, "toolExecutionNotifications": notes}],
        "results": [_result(finding) for finding in result.findings],
        "properties": {"score": assessment.score, "summary": assessment.summary},
    }


def _result(finding: Finding) -> dict[str, Any]:
    file = {"uri": quote(finding.path), "uriBaseId": "%SRCROOT%"}
    lines = {"startLine": finding.start_line or finding.line, "endLine": finding.line}
    # A region names lines of the head, which a removed line is not among.
    has_region = finding.side != SIDE_BASE and finding.line > 0
    body = finding.body if has_region else f"At {finding_location(finding)}:\n\n{finding.body}"
    result: dict[str, Any] = {
        "ruleId": enum_label(Category, finding.category),
        "level": _LEVELS.get(finding.severity, "note"),
        "message": {"text": _escaped(body), "markdown": _escaped(sanitize(body))},
        "locations": [{"physicalLocation": {"artifactLocation": file, **({"region": lines} if has_region else {})}}],
        "partialFingerprints": {"wakelineFindingKey/v1": finding.key},
    }
    if has_region and finding.HasField("suggestion"):
        # A region of whole lines ends before the last line break, so it is extended to the start of the next line.
        whole_lines = lines | {"startColumn": 1, "endLine": finding.line + 1, "endColumn": 1}
        text = finding.suggestion and finding.suggestion.removesuffix("\n") + "\n"
        replacement = {"deletedRegion": whole_lines, "insertedContent": {"text": text}}
        result["fixes"] = [{"artifactChanges": [{"artifactLocation": file, "replacements": [replacement]}]}]
    return result


def _escaped(message: str) -> str:
    """Doubles braces, which in a SARIF message mark a placeholder."""
    return message.replace("{", "{{").replace("}", "}}")
