"""A finished review as `--format` prints it, and the gate of `--fail-on` that judges it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self, TypeAlias

from wakeline._scores import without_findings
from wakeline.publisher.v1.assessment_pb2 import (
    WITHHOLDING_REASON_REJECTED,
    WITHHOLDING_REASON_SEVERITY,
    Assessment,
    Finding,
    Severity,
)
from wakeline.publisher.v1.service_pb2 import GetPublicationResponse
from wakeline_cli.errors import CliError, ExitCode
from wakeline_wording.figures import enum_label, plural

SeverityValue: TypeAlias = Severity.ValueType


@dataclass(frozen=True, slots=True)
class ReviewResult:
    reviewer: str
    assessment: Assessment
    findings: Sequence[Finding]
    """The findings to report, the most severe first."""
    urls: Mapping[str, str] = field(default_factory=dict)
    """Each finding's page on GitHub, by key."""

    @classmethod
    def of(cls, reviewer: str, review: GetPublicationResponse, fail_on: SeverityValue | None, *, links: bool) -> Self:
        """Leaves out what the policy withholds, except a finding that is severe enough for the gate to ask for it."""

        def is_reported(finding: Finding) -> bool:
            if review.withheld.get(finding.key) == WITHHOLDING_REASON_SEVERITY:
                return fail_on is not None and finding.severity >= fail_on
            return finding.key not in review.withheld

        findings = sorted(filter(is_reported, review.assessment.findings), key=lambda each: -each.severity)
        urls = {each.key: each.permalink for each in findings}
        urls |= {each.finding_key: each.url for each in review.publication.receipt.objects if each.finding_key}
        rejected = {key for key, reason in review.withheld.items() if reason == WITHHOLDING_REASON_REJECTED}
        return cls(reviewer, without_findings(review.assessment, rejected), findings, urls if links else {})

    @property
    def title(self) -> str:
        return f"Score {self.assessment.score}/5" if self.assessment.complete else "Incomplete review"


class GateFailed(CliError):
    def __init__(self, message: str) -> None:
        super().__init__(message, ExitCode.GATE_FAILED)


def severity_named(word: str | None) -> SeverityValue | None:
    return Severity.Value(f"SEVERITY_{word.upper()}") if word else None


def check_gate(results: Sequence[ReviewResult], fail_on: SeverityValue | None) -> None:
    """Raises `GateFailed` for a finding of that severity or worse, and for a review that vouches for nothing."""
    if fail_on is None:
        return
    severe = sum(finding.severity >= fail_on for result in results for finding in result.findings)
    if severe:
        severity = enum_label(Severity, fail_on)
        raise GateFailed(f"The review has {plural(severe, 'finding')} of severity {severity} or worse.")
    if not all(result.assessment.complete for result in results):
        raise GateFailed("The review is incomplete, and so cannot pass.")
    if any(result.assessment.score == 0 for result in results):
        raise GateFailed("The review has the score 0, which means that the change must not be merged.")
