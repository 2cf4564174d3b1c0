"""Feedback on a run, a step or a finding: what identifies an item, and which values and filters are valid."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple, Self

from wakeline._feedback_values import text_of
from wakeline.trajectory.v1 import feedback_pb2 as pb
from wakeline_chassis.errors import InvalidArgument
from wakeline_chassis.identity.caller import Caller

MAX_PER_RUN = 10_000

_COMPARISONS = {
    pb.COMPARISON_LESS: operator.lt,
    pb.COMPARISON_AT_MOST: operator.le,
    pb.COMPARISON_GREATER: operator.gt,
    pb.COMPARISON_AT_LEAST: operator.ge,
}


class FeedbackKey(NamedTuple):
    run_id: str
    step_id: str
    finding_key: str
    name: str
    author: str

    @classmethod
    def of(cls, request: pb.SetFeedbackRequest | pb.DeleteFeedbackRequest, caller: Caller) -> Self:
        if request.step_id and request.finding_key:
            raise InvalidArgument({"finding_key": "cannot be set with step_id"})
        author = caller.owner_for(request.author, "author")
        return cls(request.run_id, request.step_id, request.finding_key, request.name, author)


class Value(NamedTuple):
    text: str
    # A boolean is 0 or 1, so that its mean is its share of true values. A category has no number.
    number: float | None

    @classmethod
    def of(cls, given: pb.FeedbackValue, field: str) -> Self:
        kind = given.WhichOneof("kind")
        if kind is None:
            raise InvalidArgument({field: "must have a boolean, a number or a category"})
        if not math.isfinite(given.number):
            raise InvalidArgument({f"{field}.number": "must be finite"})
        return cls(text_of(given), None if kind == "category" else float(getattr(given, kind)))

    def message(self) -> pb.FeedbackValue:
        if self.number is None:
            return pb.FeedbackValue(category=self.text)
        is_boolean = self.text in ("true", "false")
        return pb.FeedbackValue(boolean=bool(self.number)) if is_boolean else pb.FeedbackValue(number=self.number)


class ValueCount(NamedTuple):
    """How many items of a run's feedback have one name and value."""

    name: str
    value: str
    number: float | None
    items: int


@dataclass(frozen=True, slots=True)
class Feedback:
    key: FeedbackKey
    value: Value
    comment: str
    create_time: datetime
    update_time: datetime


@dataclass(frozen=True, slots=True)
class FeedbackFilter:
    name: str
    # None matches any value.
    value: Value | None
    # Compares a stored number with the value's. None means that the values must be equal.
    compare: Callable[[Any, Any], Any] | None

    @classmethod
    def of(cls, given: pb.FeedbackFilter, field: str) -> Self:
        if given.comparison and not given.value.HasField("number"):
            raise InvalidArgument({f"{field}.value": "must be a number, because the filter has a comparison"})
        value = Value.of(given.value, f"{field}.value") if given.HasField("value") else None
        return cls(given.name, value, _COMPARISONS.get(given.comparison))
