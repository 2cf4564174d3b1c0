"""Counts published findings by outcome, and derives each reviewer's acceptance rate."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

from wakeline._outcomes import IS_ACCEPTED, name_of
from wakeline._pull_request_filter import PullRequestFilter
from wakeline.publisher.v1 import outcome_pb2 as pb
from wakeline.publisher.v1.assessment_pb2 import Category
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.errors import InvalidArgument
from wakeline_chassis.paging import Cursor
from wakeline_github_publisher.store import findings
from wakeline_wording.figures import enum_label

_COLUMNS = {
    pb.FINDING_GROUPING_REPOSITORY: "repository",
    pb.FINDING_GROUPING_CATEGORY: "category",
    pb.FINDING_GROUPING_MODEL: "model",
}


async def summarize(tx: Transaction, request: pb.SummarizeFindingsRequest) -> pb.SummarizeFindingsResponse:
    cursor, column = Cursor(request, tx.tenant), _COLUMNS.get(request.group_by)
    after = cursor.position(str, str)
    wanted = PullRequestFilter.parse(request.repository)
    if wanted and wanted.number:
        raise InvalidArgument({"repository": "must name a repository, not a pull request"})
    columns = {"reviewer", "outcome", column, "repository" if request.repository else None}
    total, groups = (
        Counter[pb.Outcome.ValueType](),
        defaultdict[tuple[str, str], Counter[pb.Outcome.ValueType]](Counter),
    )
    for row in await findings.count(tx, request, sorted(filter(None, columns))):
        if not request.repository or (wanted and wanted.covers(row.repository)):
            key: Any = getattr(row, column) if column else ""
            groups[row.reviewer, enum_label(Category, key) if column == "category" else key][row.outcome] += (
                row.findings
            )
            total[row.outcome] += row.findings
    following = sorted(group for group in groups if after is None or group > tuple(after))
    page = following[: cursor.size]
    return pb.SummarizeFindingsResponse(
        total=_summary(total),
        groups=[pb.FindingGroup(reviewer=each[0], key=each[1], summary=_summary(groups[each])) for each in page],
        next_page_token=cursor.token(page[-1]) if len(following) > len(page) else "",
    )


def _summary(counts: Mapping[pb.Outcome.ValueType, int]) -> pb.FindingSummary:
    summary = pb.FindingSummary(published=sum(counts.values()))
    for outcome, count in counts.items():
        setattr(summary, name_of(outcome), count)
        summary.accepted += count * (IS_ACCEPTED.get(outcome) is True)
        summary.rejected += count * (IS_ACCEPTED.get(outcome) is False)
    if decided := summary.accepted + summary.rejected:
        summary.acceptance_rate = summary.accepted / decided
    return summary
