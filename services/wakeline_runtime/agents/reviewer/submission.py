"""The reviewer's own requests to the publisher: to start the check, read the change, and hand in the results."""

import contextlib
import copy

import wakeline
from wakeline.publisher.v1 import service_pb2 as pb
from wakeline.publisher.v1.assessment_pb2 import Assessment
from wakeline.type.v1.receipt_pb2 import PUBLICATION_STATUS_PUBLISHED, PublicationStatus, Receipt
from wakeline_runtime.agents.reviewer import assessments
from wakeline_runtime.agents.reviewer.assessments import Review
from wakeline_runtime.agents.reviewer.plan import Change
from wakeline_runtime.tools.publisher_client import REFUSALS, PublisherTools


async def read_change(publisher: PublisherTools) -> Change:
    responses = await publisher.review_context()
    return Change(responses[0].overview, [file for response in responses for file in response.files])


async def start_check(publisher: PublisherTools, head_sha: str) -> None:
    # A review is worth making even if its check cannot be shown as in progress.
    with contextlib.suppress(*REFUSALS):
        await publisher.request(lambda stub: stub.BeginReview(pb.BeginReviewRequest(head_sha=head_sha)))


async def validate(publisher: PublisherTools, head_sha: str, review: Review) -> Review:
    """Returns a review with its findings' lines corrected, and stores nothing."""
    findings_only = copy.copy(review.assessment)
    findings_only.ClearField("coverage")
    findings_only.complete = False
    request = pb.SubmitReviewRequest(head_sha=head_sha, assessment=findings_only, validate_only=True)
    corrected = (await publisher.request(lambda stub: stub.SubmitReview(request))).assessment
    checked = copy.copy(review.assessment)
    for finding, placed in zip(checked.findings, corrected.findings, strict=True):
        finding.start_line, finding.line, finding.side = placed.start_line, placed.line, placed.side
    return Review(checked, review.decision)


async def submit(publisher: PublisherTools, head_sha: str, review: Review) -> str:
    """Submits an assessment, and then its formal review. Returns what became of them."""
    outcome = await _submit_assessment(publisher, head_sha, review.assessment)
    if not (review.decision and review.assessment.complete):
        return outcome
    formal = pb.SubmitFormalReviewRequest(
        key="decision", head_sha=head_sha, decision=review.decision, body=review.assessment.summary
    )
    try:
        receipt = (await publisher.request(lambda stub: stub.SubmitFormalReview(formal))).receipt
    except REFUSALS as refusal:
        return f"{outcome} The formal review was refused: {refusal.message}"
    return f"{outcome} {_outcome('formal review', receipt)}"


async def answer(publisher: PublisherTools, body: str) -> str:
    request = pb.CommentRequest(key="answer", body=body, phase=pb.PHASE_FINAL)
    return _outcome("answer", (await publisher.request(lambda stub: stub.Comment(request))).receipt)


async def _submit_assessment(publisher: PublisherTools, head_sha: str, assessment: Assessment) -> str:
    request = pb.SubmitReviewRequest(head_sha=head_sha, assessment=assessment)
    try:
        try:
            response = await publisher.request(lambda stub: stub.SubmitReview(request))
        except wakeline.InvalidArgument as refusal:
            # The runtime wrote the coverage, so the model could not fix it.
            if "assessment.coverage" not in refusal.fields:
                raise
            changed = {file.path for file in (await read_change(publisher)).files}
            assessments.restrict_coverage(request.assessment, changed)
            response = await publisher.request(lambda stub: stub.SubmitReview(request))
    except wakeline.AlreadyExists:
        return "This run has already submitted its review, which cannot be changed."
    return _outcome("review", response.receipt)


def _outcome(what: str, receipt: Receipt) -> str:
    if receipt.status == PUBLICATION_STATUS_PUBLISHED:
        return f"The {what} is published."
    if receipt.code == "replay":
        return f"The {what} is stored. {receipt.detail}"
    if receipt.code == "awaiting_approval":
        return f"The {what} was submitted, but is not published. It waits for an operator's approval."
    status = PublicationStatus.Name(receipt.status).removeprefix("PUBLICATION_STATUS_").lower()
    code = f" ({receipt.code})" if receipt.code else ""
    return f"The {what} was submitted, but is not published. Its status is {status}{code}."
