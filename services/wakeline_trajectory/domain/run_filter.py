"""The conditions that a run must meet to be listed or summarized."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta
from typing import Self

from wakeline._pull_request_filter import PullRequestFilter
from wakeline.trajectory.v1.service_pb2 import REPLAY_FILTER_ONLY, ListRunsRequest, SummarizeUsageRequest
from wakeline_chassis.errors import InvalidArgument
from wakeline_chassis.identity.caller import Caller
from wakeline_trajectory.domain.feedback import FeedbackFilter

_SHARED_FIELDS = ("owner", "agent_id", "agent_version", "model", "replay_id")
_ID_FIELDS = ("session_id", "parent_run_id", "execution_id", "task_id", "source_run_id")
# A listing has subruns only with one of these filters. Otherwise their roots' figures include theirs.
_FINDS_SUBRUNS = ("session_id", "parent_run_id", "execution_id", "feedback", "run_ids", "id_prefix")


@dataclass(frozen=True, slots=True)
class RunFilter:
    # Header fields, each with the value that it must have. For a member, this includes their own name as the owner.
    equal: Sequence[tuple[str, str]]
    labels: Mapping[str, str]
    feedback: Sequence[FeedbackFilter]
    tool: str
    # Regular expressions, in a syntax that PostgreSQL and Polars share, that the run's pull request must match.
    repository_patterns: Sequence[str]
    # None covers both replays and other runs.
    is_replay: bool | None
    # An unfinished run that last changed before this time is abandoned.
    idle_cutoff: datetime
    # The run must have started at or after `start`, and before `end`.
    start: datetime | None = None
    end: datetime | None = None
    termination: int | None = None
    pull_request: str = ""
    with_subruns: bool = False
    run_ids: Sequence[str] = ()

    @classmethod
    def of_listing(cls, request: ListRunsRequest, caller: Caller, idle_cutoff: datetime) -> Self:
        ids = [(name, value) for name in _ID_FIELDS if (value := getattr(request, name))]
        shared = cls._of(request, caller, idle_cutoff, names_id=bool(ids or request.run_ids or request.id_prefix))
        pull_request = PullRequestFilter.parse(request.pull_request)
        repositories = [request.pull_request] if pull_request and not pull_request.number else []
        return replace(
            shared,
            equal=[*shared.equal, *ids],
            repository_patterns=[*shared.repository_patterns, *map(_repository_pattern, repositories)],
            start=request.start_time.ToDatetime(UTC) if request.HasField("start_time") else None,
            end=request.end_time.ToDatetime(UTC) if request.HasField("end_time") else None,
            termination=request.termination if request.HasField("termination") else None,
            pull_request="" if repositories else request.pull_request,
            run_ids=sorted(set(request.run_ids)),
            with_subruns=any(getattr(request, name) for name in _FINDS_SUBRUNS),
        )

    @classmethod
    def of_summary(cls, request: SummarizeUsageRequest, caller: Caller, idle_cutoff: datetime) -> Self:
        first, last = _day(request, "first_day", date.min), _day(request, "last_day", date.max)
        if last < first:
            raise InvalidArgument({"last_day": "is before first_day"})
        return replace(
            cls._of(request, caller, idle_cutoff, names_id=bool(request.run_id)),
            start=datetime.combine(first, time(), UTC) if first > date.min else None,
            end=datetime.combine(last + timedelta(days=1), time(), UTC) if last < date.max else None,
        )

    @classmethod
    def _of(
        cls, request: ListRunsRequest | SummarizeUsageRequest, caller: Caller, idle_cutoff: datetime, *, names_id: bool
    ) -> Self:
        equal = [(name, value) for name in _SHARED_FIELDS if (value := getattr(request, name))]
        is_only = request.replays == REPLAY_FILTER_ONLY
        return cls(
            equal=equal if caller.sees_whole_tenant else [*equal, ("owner", caller.user)],
            labels=dict(request.labels),
            feedback=[FeedbackFilter.of(each, f"feedback[{index}]") for index, each in enumerate(request.feedback)],
            tool=request.tool,
            repository_patterns=[_repository_pattern(request.repository)] if request.repository else [],
            is_replay=is_only or (None if request.replays or request.replay_id or names_id else False),
            idle_cutoff=idle_cutoff,
        )


def _repository_pattern(text: str) -> str:
    parsed = PullRequestFilter.parse(text)
    if parsed and parsed.number:
        raise InvalidArgument({"repository": "must be a repository, without a pull request's number"})
    return f"(?i)^([^/#]*/)?{re.escape(parsed.repository if parsed else text)}(#|$)"


def _day(request: SummarizeUsageRequest, field: str, default: date) -> date:
    text = getattr(request, field)
    try:
        return date.fromisoformat(text) if text else default
    except ValueError:
        raise InvalidArgument({field: "must be a day such as 2026-03-01"}) from None
