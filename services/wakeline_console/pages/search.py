"""The page that searches the text of sessions and runs."""

from starlette.responses import Response

from wakeline import WakelineError, _sans_io, _search
from wakeline.search.v1.service_pb2 import SearchRequest
from wakeline_console.web.errors import BadRequest
from wakeline_console.web.request_context import RequestContext
from wakeline_console.web.routing import page
from wakeline_wording import search_results

_RESULTS_AT_ONCE = 25


async def search(ctx: RequestContext) -> Response:
    only = next((scope for scope in _search.SERVICES if scope == ctx.query("in")), None)
    if ctx.query("in") and not only:
        raise BadRequest(f"`in` must be one of {', '.join(_search.SERVICES)}.")
    request = SearchRequest(
        query=ctx.query("q"),
        page_size=_RESULTS_AT_ONCE,
        page_token=ctx.query("page"),
        owner=ctx.query("user"),
        agent_id=ctx.query("agent"),
    )
    ctx.set_days(request.start_time, request.end_time)
    searchers, found = _search.Searchers(ctx.client), None
    if request.query:
        unavailable: dict[str, WakelineError] = {}
        found = await _sans_io.result_async(searchers, _search.page(request, only, unavailable))
        ctx.note_unavailable(unavailable, sessions="the text of sessions", runs="the text of runs")
    return await ctx.render_page("search.html", found=found, results=search_results)


ROUTES = [page("/search", search)]
