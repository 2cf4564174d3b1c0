"""Pairs each finding with the diff lines that it is on, and says whether it was published."""

from dataclasses import dataclass

from wakeline.publisher.v1 import assessment_pb2
from wakeline.publisher.v1.assessment_pb2 import Finding
from wakeline.publisher.v1.service_pb2 import GetPublicationResponse
from wakeline.type.v1.receipt_pb2 import PUBLICATION_STATUS_PENDING, PUBLICATION_STATUS_PUBLISHED
from wakeline_console.views import diffs

_WITHHELD = {
    assessment_pb2.WITHHOLDING_REASON_SEVERITY: "Kept back: it is below the policy's minimum severity",
    assessment_pb2.WITHHOLDING_REASON_CATEGORY: "Kept back: the policy leaves its category out",
    assessment_pb2.WITHHOLDING_REASON_PATH: "Kept back: the policy ignores its file",
}


@dataclass(frozen=True, slots=True)
class FindingView:
    finding: Finding
    lines: list[diffs.Line]
    # The URL of the finding's thread on GitHub. If there is none, `outcome` says why.
    url: str
    outcome: str


def by_severity(review: GetPublicationResponse) -> list[Finding]:
    return sorted(review.assessment.findings, key=lambda finding: -finding.severity)


def view_of(finding: Finding, review: GetPublicationResponse) -> FindingView:
    receipt = review.publication.receipt
    url = next((each.url for each in receipt.objects if each.finding_key == finding.key), "")
    if finding.key in review.withheld:
        outcome = _WITHHELD.get(review.withheld[finding.key], "Kept back by the policy")
    elif receipt.status == PUBLICATION_STATUS_PUBLISHED:
        outcome = "Published without a thread of its own"
    else:
        outcome = "Not published yet" if receipt.status == PUBLICATION_STATUS_PENDING else "Not published"
    return FindingView(finding, diffs.around(finding, review.excerpts[finding.key]), url, outcome)
