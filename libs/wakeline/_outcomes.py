"""Which outcomes of a published finding count as accepted or as rejected, and their names in feedback."""

from wakeline.publisher.v1 import outcome_pb2 as pb

# An outcome that is not listed counts as neither.
IS_ACCEPTED = {
    pb.OUTCOME_FIXED: True,
    pb.OUTCOME_THUMBS_UP: True,
    pb.OUTCOME_THUMBS_DOWN: False,
    pb.OUTCOME_RESOLVED: False,
}


def is_rejected(outcome: pb.Outcome.ValueType) -> bool:
    return IS_ACCEPTED.get(outcome) is False


def name_of(outcome: pb.Outcome.ValueType) -> str:
    """Returns a name such as `thumbs_up`, which is also that of the outcome's count in a `FindingSummary`."""
    return str(pb.Outcome.Name(outcome)).removeprefix("OUTCOME_").lower()
