"""Pairs each finding with the diff lines that it is on, and says what became of it."""

from dataclasses import dataclass

from wakeline.publisher.v1.assessment_pb2 import Finding
from wakeline.publisher.v1.outcome_pb2 import FindingOutcome
from wakeline.publisher.v1.service_pb2 import GetPublicationResponse
from wakeline_console.views import diffs
from wakeline_wording import outcomes, reasons


@dataclass(frozen=True, slots=True)
class FindingView:
    finding: Finding
    lines: list[diffs.Line]
    # The URL of the finding's thread on GitHub. If there is none, `why_no_thread` says why.
    url: str
    why_no_thread: str
    # None while the finding is open.
    outcome: FindingOutcome | None


def by_severity(review: GetPublicationResponse) -> list[Finding]:
    return sorted(review.assessment.findings, key=lambda finding: -finding.severity)


def view_of(finding: Finding, review: GetPublicationResponse) -> FindingView:
    url = next((each.url for each in review.publication.receipt.objects if each.finding_key == finding.key), "")
    lines = diffs.around(finding, review.excerpts[finding.key])
    return FindingView(
        finding, lines, url, reasons.explain_finding(finding, review), outcomes.of_finding(finding.key, review)
    )
