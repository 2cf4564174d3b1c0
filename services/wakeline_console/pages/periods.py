"""Reads the period of days that a page of totals covers from its query: `days`, or `from` and `to`."""

from datetime import UTC, date, datetime, timedelta

from wakeline_console.web.errors import BadRequest
from wakeline_console.web.request_context import RequestContext

_USUAL_DAYS = 30
_MAX_DAYS = 366


def days_asked_for(ctx: RequestContext) -> list[date]:
    last, first = ctx.day("to") or datetime.now(UTC).date(), ctx.day("from")
    length = (last - first).days + 1 if first else ctx.number("days") or _USUAL_DAYS
    if not 1 <= length <= _MAX_DAYS:
        raise BadRequest(f"A period has from 1 to {_MAX_DAYS} days, and cannot end before it begins.")
    return [last - timedelta(days=back) for back in reversed(range(length))]
