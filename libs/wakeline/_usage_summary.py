"""Summarizes usage and statistics, reading as many pages of groups as are wanted."""

from collections.abc import Iterable, Mapping
from typing import TypedDict

from wakeline._sans_io import Emit, Plan, call
from wakeline.trajectory.v1 import service_pb2 as pb
from wakeline.trajectory.v1.feedback_pb2 import FeedbackFilter

# The words for the groupings, such as `version`. A label's is followed by a colon and its key.
GROUPINGS = {name.removeprefix("USAGE_GROUPING_").lower(): value for name, value in pb.UsageGrouping.items() if value}
_PAGE_SIZE = 1000


class UsageOptions(TypedDict, total=False):
    """The fields of `SummarizeUsageRequest` that choose the runs and order the groups."""

    first_day: str
    last_day: str
    agent_id: str
    agent_version: str
    model: str
    owner: str
    tool: str
    repository: str
    labels: Mapping[str, str]
    feedback: Iterable[FeedbackFilter]
    replays: "pb.ReplayFilter.ValueType"
    replay_id: str
    run_id: str
    include_descendants: bool
    largest_first: bool


def request_for(by: str, options: UsageOptions) -> pb.SummarizeUsageRequest:
    """Raises `ValueError` with a sentence for the user if `by` names no grouping."""
    word, _, label_key = by.partition(":")
    if by and (word not in GROUPINGS or bool(label_key) != (word == "label")):
        raise ValueError(f"Group by one of {', '.join(GROUPINGS).replace('label', 'label:KEY')}.")
    grouping = GROUPINGS.get(word, pb.USAGE_GROUPING_UNSPECIFIED)
    return pb.SummarizeUsageRequest(group_by=grouping, label_key=label_key, **options)


def summary(request: pb.SummarizeUsageRequest, limit: int | None) -> Plan[pb.SummarizeUsageResponse, None]:
    if limit is not None and limit < 1:
        raise ValueError("The limit must be at least 1.")
    request.page_size = min(limit or _PAGE_SIZE, _PAGE_SIZE)
    summed = yield from call("SummarizeUsage", request)
    while summed.next_page_token and len(summed.groups) != limit:
        request.page_token = summed.next_page_token
        request.page_size = min(limit - len(summed.groups), _PAGE_SIZE) if limit else _PAGE_SIZE
        page = yield from call("SummarizeUsage", request)
        summed.groups.extend(page.groups)
        summed.next_page_token = page.next_page_token
    yield Emit([summed])
