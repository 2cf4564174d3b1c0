"""Counts each reviewer's published findings by what became of them."""

from datetime import datetime
from typing import Any, Literal, TypedDict

from wakeline._sans_io import Emit, Plan, call
from wakeline.publisher.v1 import outcome_pb2 as pb
from wakeline.publisher.v1.assessment_pb2 import Category

Grouping = Literal["repository", "category", "model"]
CategoryName = Literal["correctness", "security", "reliability", "maintainability"]

_PAGE_SIZE = 1000


class FindingFilters(TypedDict, total=False):
    """The arguments that choose which findings are counted. `since` and `until` bound when they were published."""

    since: datetime | None
    until: datetime | None
    reviewer: str
    repository: str
    category: CategoryName | None
    model: str
    owner: str


def summarize(by: Grouping | None, filters: FindingFilters) -> Plan[pb.SummarizeFindingsResponse, None]:
    if unknown := sorted(filters.keys() - FindingFilters.__annotations__.keys()):
        raise TypeError(f"summarize_findings() got an unexpected keyword argument {unknown[0]!r}")
    times: dict[str, Any] = {"start_time": filters.get("since"), "end_time": filters.get("until")}
    request = pb.SummarizeFindingsRequest(
        reviewer=filters.get("reviewer", ""),
        repository=filters.get("repository", ""),
        category=Category.Value(f"CATEGORY_{(filters.get('category') or 'unspecified').upper()}"),
        model=filters.get("model", ""),
        owner=filters.get("owner", ""),
        group_by=pb.FindingGrouping.Value(f"FINDING_GROUPING_{(by or 'unspecified').upper()}"),
        page_size=_PAGE_SIZE,
        **times,
    )
    summed = yield from call("SummarizeFindings", request)
    while summed.next_page_token:
        request.page_token = summed.next_page_token
        page = yield from call("SummarizeFindings", request)
        summed.groups.extend(page.groups)
        summed.next_page_token = page.next_page_token
    yield Emit([summed])
