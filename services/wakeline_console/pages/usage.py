"""The page of tokens and cost over a period, and its CSV download."""

import asyncio
import io

from starlette.responses import Response

from wakeline._usage_tally import Tally
from wakeline.trajectory.v1 import service_pb2 as pb
from wakeline_console.pages.periods import days_asked_for
from wakeline_console.views import usage_charts
from wakeline_console.web.errors import BadRequest
from wakeline_console.web.file_responses import download
from wakeline_console.web.request_context import RequestContext
from wakeline_console.web.routing import page
from wakeline_wording import csv_export, figures

_MAX_GROUPS = 20_000
_BREAKDOWNS = (pb.USAGE_GROUPING_AGENT, pb.USAGE_GROUPING_MODEL, pb.USAGE_GROUPING_USER)


async def overview(ctx: RequestContext) -> Response:
    period = days_asked_for(ctx)
    daily, *others = await asyncio.gather(*(_summarize(ctx, by) for by in (pb.USAGE_GROUPING_DAY, *_BREAKDOWNS)))
    by_day, nothing = {group.key: group.summary for group in daily.groups}, Tally().summary()
    days = {day: by_day.get(day.isoformat(), nothing) for day in period}
    breakdowns = {
        figures.enum_label(pb.UsageGrouping, by): sorted(summed.groups, key=_weight, reverse=True)
        for by, summed in zip(_BREAKDOWNS, others, strict=True)
    }
    return await ctx.render_page(
        "usage.html",
        period=period,
        daily=daily,
        tokens=usage_charts.tokens(days),
        cost=usage_charts.cost(days),
        breakdowns=breakdowns,
        spent=usage_charts.spent,
    )


async def spreadsheet(ctx: RequestContext) -> Response:
    by = ctx.choice("by", pb.UsageGrouping) or pb.USAGE_GROUPING_DAY
    word, period, sheet = figures.enum_label(pb.UsageGrouping, by), days_asked_for(ctx), io.StringIO()
    csv_export.write_usage_csv(sheet, await _summarize(ctx, by), word)
    # Without the mark, Excel reads UTF-8 as the local code page.
    return await download(
        sheet.getvalue().encode("utf-8-sig"), f"usage-by-{word}-{period[0]}-{period[-1]}.csv", "text/csv"
    )


async def _summarize(ctx: RequestContext, by: pb.UsageGrouping.ValueType) -> pb.SummarizeUsageResponse:
    period = days_asked_for(ctx)
    request = pb.SummarizeUsageRequest(
        first_day=period[0].isoformat(),
        last_day=period[-1].isoformat(),
        agent_id=ctx.query("agent"),
        model=ctx.query("model"),
        owner=ctx.query("user"),
        group_by=by,
        page_size=1000,
    )
    summed = latest = await ctx.client.trajectory.SummarizeUsage(request)
    while latest.next_page_token:
        if len(summed.groups) >= _MAX_GROUPS:
            raise BadRequest(f"That makes more than {_MAX_GROUPS:,} groups. Choose a shorter period, or add a filter.")
        request.page_token = latest.next_page_token
        latest = await ctx.client.trajectory.SummarizeUsage(request)
        summed.groups.extend(latest.groups)
    return summed


def _weight(group: pb.UsageGroup) -> tuple[float, int]:
    return usage_charts.spent(group.summary), group.summary.usage.total.value


ROUTES = [page("/usage", overview), page("/usage.csv", spreadsheet)]
