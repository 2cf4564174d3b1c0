"""The pages that list sessions, show one session's transcript as it grows, and restore its earlier heads."""

import asyncio
from collections.abc import AsyncGenerator

from starlette.responses import Response

from wakeline.history.v1 import service_pb2 as pb
from wakeline.history.v1.session_pb2 import Session
from wakeline_console.pages.forks import load_fork_tree
from wakeline_console.views import links
from wakeline_console.web.errors import BadRequest
from wakeline_console.web.live_updates import STREAM_SECONDS, LiveResponse, PageUpdate
from wakeline_console.web.request_context import RequestContext
from wakeline_console.web.routing import action, page

ENTRIES_AT_ONCE = 50

_SESSIONS_AT_ONCE = 50
_HEADS_AT_ONCE = 25
# A page that falls further behind is loaded again, and shows only the latest entries.
_MOST_ENTRIES_LIVE = 1000


async def listing(ctx: RequestContext) -> Response:
    request = pb.ListSessionsRequest(
        page_size=_SESSIONS_AT_ONCE,
        page_token=ctx.query("page"),
        owner=ctx.query("user"),
        source_session_id=ctx.query("source"),
        labels=ctx.label(),
        query=ctx.query("q"),
        order=pb.SESSION_ORDER_LAST_ACTIVE,
    )
    ctx.set_days(request.active_start_time, request.active_end_time)
    return await ctx.render_page("sessions.html", listed=await ctx.client.history.ListSessions(request))


async def transcript(ctx: RequestContext) -> Response:
    """Shows a page of the transcript: the latest entries, those up to position `until`, or those from `from` or
    `entry`.

    The parameter `at` selects the transcript that ends at that checkpoint, and `run` marks that run's entries.
    """
    history, session_id = ctx.client.history, ctx.path_id("session")
    session: Session = (await history.GetSession(pb.GetSessionRequest(session_id=session_id))).session
    forwards = bool(ctx.number("from") or ctx.query("entry"))
    request = pb.ListEntriesRequest(
        session_id=session_id,
        checkpoint_id=ctx.query("at") or session.checkpoint_id,
        page_size=ENTRIES_AT_ONCE,
        newest_first=not forwards,
        start_position=ctx.number("from") or ctx.number("until"),
        start_entry_id=ctx.query("entry"),
    )
    if ctx.part:
        listed, tree = await history.ListEntries(request), None
    else:
        listed, tree = await asyncio.gather(history.ListEntries(request), load_fork_tree(ctx, session))
    shown = sorted(listed.entries, key=lambda entry: entry.position)
    return await ctx.render_page(
        "session.html",
        session=session,
        shown=shown,
        forwards=forwards,
        has_more=bool(listed.next_page_token),
        tree=tree,
    )


async def live(ctx: RequestContext) -> Response:
    request = pb.WatchSessionRequest(session_id=ctx.path_id("session"))
    if after := ctx.query("after"):
        request.after_checkpoint_id = after

    async def changes() -> AsyncGenerator[PageUpdate]:
        sent = 0
        async for response in ctx.client.history.WatchSession(request, timeout=STREAM_SECONDS):
            sent += len(response.entries)
            if response.rewound or response.deleted or sent > _MOST_ENTRIES_LIVE:
                yield PageUpdate("reload")
                return
            html = await ctx.render("live_entries.html", session_id=request.session_id, shown=response.entries)
            yield PageUpdate("put", html, resume=response.checkpoint_id)

    return LiveResponse(ctx.state, changes())


async def earlier_heads(ctx: RequestContext) -> Response:
    history, session_id = ctx.client.history, ctx.path_id("session")
    request = pb.ListEarlierHeadsRequest(session_id=session_id, page_size=_HEADS_AT_ONCE, page_token=ctx.query("page"))
    found, listed = await asyncio.gather(
        history.GetSession(pb.GetSessionRequest(session_id=session_id)), history.ListEarlierHeads(request)
    )
    return await ctx.render_page("heads.html", session=found.session, listed=listed)


async def restore(ctx: RequestContext) -> Response:
    request = pb.RewindSessionRequest(
        session_id=ctx.path_id("session"),
        request_id=ctx.form_field("request_id"),
        checkpoint_id=ctx.form_field("checkpoint"),
    )
    if not request.checkpoint_id:
        raise BadRequest("Choose the head to restore.")
    await ctx.client.history.RewindSession(request)
    return ctx.redirect(links.to("sessions", request.session_id))


ROUTES = [
    page("/sessions", listing),
    page("/sessions/{session}", transcript),
    page("/sessions/{session}/live", live),
    page("/sessions/{session}/heads", earlier_heads),
    action("/sessions/{session}/heads", restore),
]
