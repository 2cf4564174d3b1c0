"""The page of usage and statistics over a period, its CSV download, and the tenant's daily spend threshold."""

import asyncio
import io
from collections.abc import Awaitable
from datetime import UTC, datetime
from typing import Any

from starlette.responses import Response

from wakeline._addresses import TRAJECTORY
from wakeline._usage_summary import GROUPINGS
from wakeline._usage_tally import Tally
from wakeline.tenants.v1.service_pb2 import GetTenantSettingsRequest, UpdateTenantSettingsRequest
from wakeline.trajectory.v1 import service_pb2 as pb
from wakeline_console.pages import run_filters
from wakeline_console.pages.periods import days_asked_for
from wakeline_console.views import usage_charts
from wakeline_console.web.errors import BadRequest
from wakeline_console.web.file_responses import download
from wakeline_console.web.request_context import RequestContext
from wakeline_console.web.routing import action, page
from wakeline_wording import csv_export, statistics

_MAX_GROUPS = 20_000
_GROUPS_SHOWN = 25
_TABS = ("agent", "version", "model", "tool", "user", "repository", "label", "day")


async def overview(ctx: RequestContext) -> Response:
    period, tab = days_asked_for(ctx), _grouping(ctx, "agent")
    daily, breakdown, threshold = await asyncio.gather(_summarize(ctx, "day"), _breakdown(ctx, tab), _threshold(ctx))
    by_day, nothing = {group.key: group for group in daily.groups}, pb.UsageGroup(summary=Tally().summary())
    days = {day: by_day.get(day.isoformat(), nothing) for day in period}
    filters = {name: ctx.query(name) for name in run_filters.SHARED} | {"from": period[0], "to": period[-1]}
    groups = list(breakdown.groups if breakdown else reversed(daily.groups) if tab == "day" else ())
    return await ctx.render_page(
        "usage.html",
        period=period,
        filters=filters,
        daily=daily,
        charts=usage_charts.of_days(days),
        tabs=_TABS,
        tab=tab,
        rows=[(group, _narrowed(ctx, filters, tab, group)) for group in groups],
        has_more=bool(breakdown and breakdown.next_page_token),
        threshold=threshold,
        words=statistics,
    )


async def spreadsheet(ctx: RequestContext) -> Response:
    word, period, sheet = _grouping(ctx, "day"), days_asked_for(ctx), io.StringIO()
    if word == "label" and not ctx.query("key"):
        raise BadRequest("Name the label to group by in `key`.")
    summed = await _summarize(ctx, word, limit=_MAX_GROUPS)
    if summed.next_page_token:
        raise BadRequest(f"That makes more than {_MAX_GROUPS:,} groups. Choose a shorter period, or add a filter.")
    csv_export.write_usage_csv(sheet, summed, word)
    # Without the mark, Excel reads UTF-8 as the local code page.
    return await download(
        sheet.getvalue().encode("utf-8-sig"), f"usage-by-{word}-{period[0]}-{period[-1]}.csv", "text/csv"
    )


async def set_threshold(ctx: RequestContext) -> Response:
    request = UpdateTenantSettingsRequest(daily_spend_threshold=ctx.form_field("dollars").strip() or "0")
    await ctx.client.tenant_settings(TRAJECTORY).UpdateTenantSettings(request)
    return ctx.redirect("/usage")


def _grouping(ctx: RequestContext, default: str) -> str:
    if ctx.query("by") and ctx.query("by") not in GROUPINGS:
        raise BadRequest(f"`by` must be one of {', '.join(GROUPINGS)}.")
    return ctx.query("by") or default


def _summarize(ctx: RequestContext, word: str, **more: Any) -> Awaitable[pb.SummarizeUsageResponse]:
    period, by = days_asked_for(ctx), f"label:{ctx.query('key')}" if word == "label" else word
    days: dict[str, Any] = {"first_day": period[0].isoformat(), "last_day": period[-1].isoformat()}
    return ctx.client.summarize_usage(by, **run_filters.shared_fields(ctx) | days | more)


async def _breakdown(ctx: RequestContext, tab: str) -> pb.SummarizeUsageResponse | None:
    """Returns the largest groups, or None if they are days, which the charts have loaded, or no label is named yet."""
    if tab == "day" or (tab == "label" and not ctx.query("key")):
        return None
    return await _summarize(ctx, tab, limit=_GROUPS_SHOWN, largest_first=True)


async def _threshold(ctx: RequestContext) -> dict[str, object] | None:
    """Returns the threshold and, if there is one, today's cost. Returns None unless the visitor is an operator."""
    settings = ctx.client.tenant_settings(TRAJECTORY).GetTenantSettings(GetTenantSettingsRequest())
    if not (answer := await ctx.optional("the spend threshold", settings)):
        return None
    dollars, today, summed = answer.settings.daily_spend_threshold, datetime.now(UTC).date().isoformat(), None
    if dollars:
        summed = await ctx.client.summarize_usage(first_day=today, last_day=today, replays=pb.REPLAY_FILTER_INCLUDE)
    cost = summed.total.cost if summed else None
    return {"dollars": dollars, "today": cost, "is_crossed": cost and float(cost.amount) >= float(dollars)}


def _narrowed(ctx: RequestContext, filters: dict[str, Any], tab: str, group: pb.UsageGroup) -> dict[str, Any] | None:
    """Returns the filters that choose a group's runs, or None for the runs that name no such thing."""
    if not group.key:
        return None
    own = {
        "day": {"from": group.key, "to": group.key},
        "version": {"agent": group.agent_id, "version": group.key},
        "label": {"also_label" if filters["label"] else "label": f"{ctx.query('key')}={group.key}"},
    }
    return filters | own.get(tab, {tab: group.key})


ROUTES = [page("/usage", overview), page("/usage.csv", spreadsheet), action("/usage/threshold", set_threshold)]
