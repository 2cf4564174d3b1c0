"""How a finding's outcome, and a reviewer's acceptance rate, are shown."""

from wakeline._outcomes import name_of
from wakeline.publisher.v1 import outcome_pb2 as pb
from wakeline.publisher.v1.service_pb2 import GetPublicationResponse

# The order in which the counts behind a rate are shown: accepted, rejected, and neither.
COUNTED = (
    *(pb.OUTCOME_FIXED, pb.OUTCOME_THUMBS_UP),
    *(pb.OUTCOME_THUMBS_DOWN, pb.OUTCOME_RESOLVED),
    *(pb.OUTCOME_NOT_REPEATED, pb.OUTCOME_OPEN),
)

_SENTENCES = {
    pb.OUTCOME_FIXED: "Fixed by a later push.",
    pb.OUTCOME_THUMBS_UP: "Accepted with a thumbs up from {person}.",
    pb.OUTCOME_THUMBS_DOWN: "Rejected with a thumbs down from {person}.",
    pb.OUTCOME_RESOLVED: "Rejected: {person} resolved it without a change.",
    pb.OUTCOME_NOT_REPEATED: "A later review did not repeat it, although its code had not changed.",
}


def label(outcome: pb.Outcome.ValueType) -> str:
    return name_of(outcome).replace("_", " ")


def of_finding(key: str, review: GetPublicationResponse) -> pb.FindingOutcome | None:
    """Returns what became of a finding, or None if it is still open or was never published."""
    return review.outcomes[key] if key in review.outcomes and review.outcomes[key].outcome in _SENTENCES else None


def explain(outcome: pb.FindingOutcome) -> str:
    return _SENTENCES[outcome.outcome].format(person=outcome.decided_by or "a maintainer")


def counts(summary: pb.FindingSummary) -> list[int]:
    return [getattr(summary, name_of(outcome)) for outcome in COUNTED]


def rate(summary: pb.FindingSummary) -> str:
    """Returns a whole percentage, which is 0% or 100% only if that is exact."""
    if not summary.HasField("acceptance_rate"):
        return "-"
    percent = round(100 * summary.acceptance_rate)
    return f"{min(max(percent, 1), 99) if summary.accepted and summary.rejected else percent}%"
