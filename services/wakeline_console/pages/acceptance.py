"""The page of each reviewer's acceptance rate, and the action that reads a pull request's threads again."""

import asyncio
from datetime import UTC, datetime, time

from starlette.responses import Response

from wakeline.publisher.v1 import outcome_pb2 as pb
from wakeline.publisher.v1.assessment_pb2 import Category
from wakeline_console.pages.admin_actions import pending_approvals
from wakeline_console.pages.periods import days_asked_for
from wakeline_console.views import formats, links
from wakeline_console.web.request_context import RequestContext
from wakeline_console.web.routing import action, page
from wakeline_wording import figures

_BREAKDOWNS = (pb.FINDING_GROUPING_REPOSITORY, pb.FINDING_GROUPING_CATEGORY, pb.FINDING_GROUPING_MODEL)
_GROUPS_READ = 1000


async def overview(ctx: RequestContext) -> Response:
    period = days_asked_for(ctx)

    async def summarize(by: pb.FindingGrouping.ValueType) -> pb.SummarizeFindingsResponse:
        request = pb.SummarizeFindingsRequest(
            reviewer=ctx.query("reviewer"),
            repository=ctx.query("repository"),
            category=ctx.choice("category", Category),
            model=ctx.query("model"),
            group_by=by,
            page_size=_GROUPS_READ,
        )
        request.start_time.FromDatetime(datetime.combine(period[0], time.min, UTC))
        request.end_time.FromDatetime(datetime.combine(period[-1], time.max, UTC))
        return await ctx.client.publisher.SummarizeFindings(request)

    reviewers, *others = await asyncio.gather(*map(summarize, (pb.FINDING_GROUPING_UNSPECIFIED, *_BREAKDOWNS)))
    names = (figures.enum_label(pb.FindingGrouping, by) for by in _BREAKDOWNS)
    return await ctx.render_page(
        "acceptance.html",
        period=period,
        total=reviewers.total,
        breakdowns={"reviewer": reviewers, **dict(zip(names, others, strict=True))},
        categories=formats.words(Category),
        waiting=await pending_approvals(ctx),
    )


async def refresh(ctx: RequestContext) -> Response:
    task_id = ctx.path_id("task")
    await ctx.client.publisher.RefreshOutcomes(pb.RefreshOutcomesRequest(task_id=task_id))
    return ctx.redirect(links.to("tasks", task_id))


ROUTES = [page("/reviews/acceptance", overview), action("/tasks/{task}/outcomes", refresh)]
