"""The period, owner, agent and model that a usage summary is restricted to."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from typing import Self

from wakeline.trajectory.v1.service_pb2 import SummarizeUsageRequest
from wakeline_chassis.errors import InvalidArgument
from wakeline_trajectory.domain.run import UsageCell


@dataclass(frozen=True, slots=True)
class UsageFilter:
    first_day: date
    last_day: date
    # The fields of `UsageCell` to filter on, and the values that they must have.
    equal: Mapping[str, str]

    @classmethod
    def of(cls, request: SummarizeUsageRequest) -> Self:
        first, last = _day(request, "first_day", date.min), _day(request, "last_day", date.max)
        if last < first:
            raise InvalidArgument({"last_day": "is before first_day"})
        named = {name: getattr(request, name) for name in ("owner", "agent_id", "model")}
        return cls(first, last, {name: value for name, value in named.items() if value})

    def matches(self, cell: UsageCell) -> bool:
        in_period = self.first_day <= cell.day <= self.last_day
        return in_period and all(getattr(cell, name) == value for name, value in self.equal.items())


def _day(request: SummarizeUsageRequest, field: str, default: date) -> date:
    text = getattr(request, field)
    try:
        return date.fromisoformat(text) if text else default
    except ValueError:
        raise InvalidArgument({field: "must be a day such as 2026-03-01"}) from None
