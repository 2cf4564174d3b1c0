"""Validates an agent's assessment against the diff, and derives its check conclusion and the findings to publish."""

import io
import itertools
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence

from google.protobuf.proto import parse_length_prefixed, serialize_length_prefixed

from wakeline._ids_and_utf8 import cut
from wakeline.publisher.v1 import assessment_pb2
from wakeline.publisher.v1.assessment_pb2 import SIDE_BASE, Assessment, DiffExcerpt, Finding
from wakeline.publisher.v1.policy_pb2 import Policy
from wakeline.publisher.v1.pull_request_pb2 import ChangedFile
from wakeline_chassis.errors import InvalidArgument
from wakeline_chassis.proto_validation import MAX_FAULTS, Fault
from wakeline_github_publisher.connections.ignored_paths import IgnoredPaths
from wakeline_github_publisher.entities.pull_request import Diff
from wakeline_github_publisher.publishing.diff_hunks import LINE_BYTES, excerpt, nearest, shown_lines
from wakeline_github_publisher.publishing.redaction import redacted_lines, redacted_patch

# GitHub times out on much larger reviews.
MAX_INLINE_FINDINGS = 30


def check(assessment: Assessment, diff: Diff) -> None:
    files = {file.path: file for file in diff.files}
    errors = itertools.chain(_finding_errors(assessment, files), _coverage_errors(assessment, diff, files))
    if found := dict(itertools.islice(errors, MAX_FAULTS)):
        raise InvalidArgument(found)


def conclusion(assessment: Assessment, policy: Policy) -> str:
    # `neutral` satisfies a required check, so an incomplete review must never end that way.
    if not assessment.complete or assessment.score == 0:
        return "action_required"
    if policy.advisory:
        return "neutral"
    return "success" if assessment.score >= policy.passing_score else "failure"


def withheld(assessment: Assessment, policy: Policy, ignored: IgnoredPaths, hidden: Container[str] = ()) -> bytes:
    """Returns one `WithholdingReason` byte for each finding, in order. Zero means that the finding may be published."""

    def reason(finding: Finding) -> int:
        if finding.severity < policy.minimum_severity:
            return assessment_pb2.WITHHOLDING_REASON_SEVERITY
        if finding.category not in policy.categories:
            return assessment_pb2.WITHHOLDING_REASON_CATEGORY
        if ignored.path(finding.path) or finding.path in hidden:
            return assessment_pb2.WITHHOLDING_REASON_PATH
        return assessment_pb2.WITHHOLDING_REASON_UNSPECIFIED

    return bytes(map(reason, assessment.findings))


def publishable_findings(assessment: Assessment, withheld: bytes) -> list[Finding]:
    """Returns the findings that are not withheld, most severe first, so that those are the ones posted inline."""
    wanted = (finding for finding, reason in zip(assessment.findings, withheld, strict=True) if not reason)
    return sorted(wanted, key=lambda finding: -finding.severity)


def abridge(assessment: Assessment, findings: Sequence[Finding]) -> Assessment:
    """Shortens an assessment to what a later review needs: the gist of each finding, and its key."""
    short = Assessment(score=assessment.score, complete=assessment.complete, summary=assessment.summary[:2000])
    for finding in findings:
        short.findings.append(finding)
        short.findings[-1].body = finding.body[:300]
        short.findings[-1].ClearField("suggestion")
    return short


def excerpts(assessment: Assessment, diff: Diff) -> bytes:
    """Encodes the diff around each finding of a validated assessment, as length-prefixed `DiffExcerpt`s."""
    paths = {finding.path for finding in assessment.findings}
    patches = {file.path: redacted_patch(file.patch) for file in diff.files if file.path in paths}
    return _encoded(excerpt(patches[finding.path], finding) for finding in assessment.findings)


def redacted_excerpts(encoded: bytes) -> bytes:
    found = list(read_excerpts(encoded))
    for each in found:
        for line, text in zip(each.lines, redacted_lines([line.text for line in each.lines]), strict=True):
            line.text = cut(text, LINE_BYTES)
    return _encoded(found)


def _encoded(found: Iterable[DiffExcerpt]) -> bytes:
    encoded = io.BytesIO()
    for each in found:
        serialize_length_prefixed(each, encoded)
    return encoded.getvalue()


def read_excerpts(encoded: bytes) -> Iterator[DiffExcerpt]:
    stream = io.BytesIO(encoded)
    while (found := parse_length_prefixed(DiffExcerpt, stream)) is not None:
        yield found


def _finding_errors(assessment: Assessment, files: Mapping[str, ChangedFile]) -> Iterator[Fault]:
    keys = set()
    for index, finding in enumerate(assessment.findings):
        field = f"assessment.findings[{index}]"
        if finding.key in keys:
            yield f"{field}.key", f"repeats {finding.key!r}. Give each finding a key of its own"
        keys.add(finding.key)
        if error := _anchor_error(finding, files.get(finding.path)):
            yield field, f"({finding.key}) {error}"


def _anchor_error(finding: Finding, file: ChangedFile | None) -> str | None:
    if file is None:
        return f"is on {finding.path}, which the diff does not change. Say it in the summary instead"
    if finding.side == SIDE_BASE and finding.HasField("suggestion"):
        return "suggests a change to the base. Leave the suggestion out, or use the head side"
    side = "base" if finding.side == SIDE_BASE else "head"
    hunks = shown_lines(file.patch, finding.side)
    if not hunks:
        return f"is on {finding.path}, whose diff shows no {side} line. Say it in the summary instead"
    first = finding.start_line or finding.line
    if first > finding.line:
        return "has its start_line after its line. `line` is the last line of a range"
    if not any(first in hunk and finding.line in hunk for hunk in hunks):
        lines = f"lines {first}-{finding.line}" if first != finding.line else f"line {first}"
        return (
            f"is on {lines} of {finding.path}, and must lie within one hunk of the diff."
            f" The nearest valid {side} lines are {nearest(hunks, finding.line)}"
        )
    return None


def _coverage_errors(assessment: Assessment, diff: Diff, files: Mapping[str, ChangedFile]) -> Iterator[Fault]:
    reviewed, omitted = set(assessment.coverage.reviewed_paths), set(assessment.coverage.omitted_paths)
    if unchanged := sorted((reviewed | omitted) - files.keys()):
        yield (
            "assessment.coverage",
            f"may name only changed files that are not ignored. Remove {_list_paths(unchanged)}",
        )
    elif both := sorted(reviewed & omitted):
        yield "assessment.coverage", f"has {_list_paths(both)} as both reviewed and omitted"
    if assessment.complete and diff.truncated:
        yield "assessment.complete", "must be false, because GitHub does not list all the changed files"
    elif assessment.complete and (missing := sorted(files.keys() - reviewed)):
        yield "assessment.complete", f"needs {_list_paths(missing)} in reviewed_paths. Review them, or make it false"


def _list_paths(paths: Sequence[str], count: int = 10) -> str:
    more = f" and {len(paths) - count} more" if len(paths) > count else ""
    return ", ".join(paths[:count]) + more
