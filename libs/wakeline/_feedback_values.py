"""Converts the values of feedback from Python's types, and to text."""

from wakeline.trajectory.v1 import feedback_pb2 as pb


def value_of(given: bool | float | str) -> pb.FeedbackValue:
    if isinstance(given, bool):
        return pb.FeedbackValue(boolean=given)
    return pb.FeedbackValue(category=given) if isinstance(given, str) else pb.FeedbackValue(number=given)


def text_of(value: pb.FeedbackValue) -> str:
    """Returns a value's one spelling, such as `false` or `0.5`. It is stored and compared, so it must never change."""
    if value.HasField("boolean"):
        return "true" if value.boolean else "false"
    # Adding zero turns -0.0 into 0.0.
    return repr(value.number + 0.0).removesuffix(".0") if value.HasField("number") else value.category
