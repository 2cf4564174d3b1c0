"""Validates an agent's assessment against the diff, and derives its check conclusion and the findings to publish."""

import io
import itertools
from collections.abc import Container, Iterable, Iterator, Sequence

from google.protobuf.proto import parse_length_prefixed, serialize_length_prefixed

from wakeline._ids_and_utf8 import cut
from wakeline.publisher.v1 import assessment_pb2
from wakeline.publisher.v1.assessment_pb2 import SEVERITY_ERROR, SIDE_BASE, Assessment, DiffExcerpt, Finding
from wakeline.publisher.v1.policy_pb2 import Policy
from wakeline.publisher.v1.service_pb2 import GetPublicationResponse
from wakeline_chassis.errors import InvalidArgument
from wakeline_chassis.proto_validation import MAX_FAULTS, Fault
from wakeline_chassis.shortening import shorten
from wakeline_github_publisher.connections.ignored_paths import IgnoredPaths
from wakeline_github_publisher.entities.pull_request import Diff
from wakeline_github_publisher.publishing.diff_hunks import LINE_BYTES
from wakeline_github_publisher.publishing.redaction import redacted_lines

# GitHub times out on much larger reviews.
MAX_INLINE_FINDINGS = 30
_BEST_SCORE = 5


def normalize(assessment: Assessment, diff: Diff, *, infer_complete: bool) -> None:
    """Rewrites an assessment in place to the one form that is stored, where several forms mean the same."""
    changed = {file.path for file in diff.files}
    renamed = {file.previous_path: file.path for file in diff.files if file.status == "renamed"}
    for finding in assessment.findings:
        if finding.path not in changed and finding.side == SIDE_BASE:
            finding.path = renamed.get(finding.path, finding.path)
        if finding.delete_lines and not finding.suggestion.strip():
            finding.suggestion = ""
        finding.delete_lines |= finding.HasField("suggestion") and not finding.suggestion
        if not finding.quote.strip():
            finding.ClearField("quote")

    coverage = assessment.coverage
    unchanged = {finding.path for finding in assessment.findings} - changed
    reviewed = [path for path in coverage.reviewed_paths if path not in unchanged]
    omitted = [path for path in coverage.omitted_paths if path not in diff.exempt]
    coverage.reviewed_paths[:], coverage.omitted_paths[:] = reviewed, omitted
    added = {file.path for file in diff.files if file.status in ("added", "copied")}
    coverage.ClearField("skipped_files")
    for path in sorted(diff.exempt.keys() - reviewed):
        coverage.skipped_files.add(path=path, reason=diff.exempt[path], added=path in added)
    if infer_complete:
        assessment.complete = not (diff.truncated or _unreviewed(assessment, diff))


def finding_faults(assessment: Assessment, run_id: str) -> Iterator[Fault]:
    """Yields the faults of findings that show without looking at their files."""
    keys = set()
    for index, finding in enumerate(assessment.findings):
        if finding.key in keys:
            yield f"assessment.findings[{index}].key", f"repeats {finding.key!r}. Give each finding a key of its own"
        keys.add(finding.key)
        if fault := _contradiction(finding, run_id):
            yield finding_fault(index, finding, fault)


def finding_fault(index: int, finding: Finding, fault: str) -> Fault:
    return f"assessment.findings[{index}]", f"({finding.key}) {fault}"


def verdict_faults(assessment: Assessment, diff: Diff) -> Iterator[Fault]:
    """Yields the faults of an assessment's score, coverage and claim to be complete."""
    errors = [finding.key for finding in assessment.findings if finding.severity == SEVERITY_ERROR]
    if errors and assessment.score == _BEST_SCORE:
        yield (
            "assessment.score",
            f"is {_BEST_SCORE}, which means that nothing must change, but there are error findings: {_list(errors)}."
            " Lower the score, or lower their severity if they need not be fixed",
        )
    reviewed, omitted = set(assessment.coverage.reviewed_paths), set(assessment.coverage.omitted_paths)
    if unchanged := sorted((reviewed | omitted) - {file.path for file in diff.files}):
        yield "assessment.coverage", f"may name only changed files that are not ignored. Remove {_list(unchanged)}"
    elif both := sorted(reviewed & omitted):
        yield "assessment.coverage", f"has {_list(both)} as both reviewed and omitted"
    if assessment.complete and diff.truncated:
        yield "assessment.complete", "must be false, because GitHub does not list all the changed files"
    elif assessment.complete and (missing := _unreviewed(assessment, diff)):
        yield "assessment.complete", f"needs {_list(missing)} in reviewed_paths. Review them, or make it false"


def refuse(faults: Iterable[Fault]) -> None:
    if found := dict(itertools.islice(faults, MAX_FAULTS)):
        raise InvalidArgument(found)


def conclusion(assessment: Assessment, policy: Policy) -> str:
    # `neutral` satisfies a required check, so an incomplete review must never end that way.
    if not assessment.complete or assessment.score == 0:
        return "action_required"
    if policy.advisory:
        return "neutral"
    return "success" if assessment.score >= policy.passing_score else "failure"


def withheld(
    assessment: Assessment,
    policy: Policy,
    ignored: IgnoredPaths,
    hidden: Container[str] = (),
    rejected: Container[str] = (),
) -> bytes:
    """Returns one `WithholdingReason` byte for each finding, in order. Zero means that the finding may be published."""

    def reason(finding: Finding) -> int:
        if finding.key in rejected:
            return assessment_pb2.WITHHOLDING_REASON_REJECTED
        if finding.severity < policy.minimum_severity:
            return assessment_pb2.WITHHOLDING_REASON_SEVERITY
        if finding.category not in policy.categories:
            return assessment_pb2.WITHHOLDING_REASON_CATEGORY
        if ignored.path(finding.path) or finding.path in hidden:
            return assessment_pb2.WITHHOLDING_REASON_PATH
        return assessment_pb2.WITHHOLDING_REASON_UNSPECIFIED

    return bytes(map(reason, assessment.findings))


def rejected_keys(assessment: Assessment, withheld: bytes) -> set[str]:
    reasons = zip(assessment.findings, withheld, strict=True)
    return {finding.key for finding, reason in reasons if reason == assessment_pb2.WITHHOLDING_REASON_REJECTED}


def publishable_findings(assessment: Assessment, withheld: bytes) -> list[Finding]:
    """Returns the findings that are not withheld, most severe first, so that those are the ones posted inline."""
    wanted = (finding for finding, reason in zip(assessment.findings, withheld, strict=True) if not reason)
    return sorted(wanted, key=lambda finding: -finding.severity)


def abridge(assessment: Assessment, findings: Sequence[Finding]) -> Assessment:
    """Shortens an assessment to what a later review needs: the gist of each finding, and its key."""
    short = Assessment(score=assessment.score, complete=assessment.complete, summary=shorten(assessment.summary, 2000))
    for finding in findings:
        short.findings.append(finding)
        short.findings[-1].body, short.findings[-1].quote = shorten(finding.body, 300), finding.quote[:300]
        for name in ("suggestion", "delete_lines", "origin", "permalink"):
            short.findings[-1].ClearField(name)
    return short


def review_of(assessment: Assessment, excerpts: Sequence[DiffExcerpt], withheld: bytes) -> GetPublicationResponse:
    """Returns an assessment with its excerpts and withholding reasons, each by its finding's key."""
    keys = [finding.key for finding in assessment.findings]
    reasons = zip(keys, map(assessment_pb2.WithholdingReason.ValueType, withheld), strict=True)
    return GetPublicationResponse(
        assessment=assessment,
        # A review that was read back from an interrupted job's check has no excerpts.
        excerpts=dict(zip(keys, excerpts, strict=bool(excerpts))),
        withheld={key: reason for key, reason in reasons if reason},
    )


def redacted_excerpts(encoded: bytes) -> bytes:
    found = list(read_excerpts(encoded))
    for each in found:
        for line, text in zip(each.lines, redacted_lines([line.text for line in each.lines]), strict=True):
            line.text = cut(text, LINE_BYTES)
    return encode_excerpts(found)


def encode_excerpts(found: Iterable[DiffExcerpt]) -> bytes:
    encoded = io.BytesIO()
    for each in found:
        serialize_length_prefixed(each, encoded)
    return encoded.getvalue()


def read_excerpts(encoded: bytes) -> Iterator[DiffExcerpt]:
    stream = io.BytesIO(encoded)
    while (found := parse_length_prefixed(DiffExcerpt, stream)) is not None:
        yield found


def _contradiction(finding: Finding, run_id: str) -> str | None:
    if finding.side == SIDE_BASE and finding.HasField("suggestion"):
        return "suggests a change to the base. Leave the suggestion out, or use the head side"
    if finding.delete_lines and finding.suggestion:
        return "has both a suggestion and delete_lines. Give only one"
    if finding.start_line > finding.line > 0:
        return "has its start_line after its line. `line` is the last line of a range"
    if finding.origin.run_id not in ("", run_id) and not finding.origin.run_id.startswith(f"{run_id}."):
        return f"has another run as its origin. It must be {run_id}, or a child whose id begins with `{run_id}.`"
    return None


def _unreviewed(assessment: Assessment, diff: Diff) -> list[str]:
    return sorted({file.path for file in diff.files} - diff.exempt.keys() - set(assessment.coverage.reviewed_paths))


def _list(names: Sequence[str], count: int = 10) -> str:
    more = f" and {len(names) - count} more" if len(names) > count else ""
    return ", ".join(names[:count]) + more
