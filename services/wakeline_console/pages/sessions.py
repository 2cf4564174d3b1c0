"""The list of sessions, one session's transcript as it grows, and its earlier heads."""

import asyncio
from collections.abc import AsyncGenerator

from starlette.responses import Response

from wakeline.history.v1 import service_pb2 as pb
from wakeline.history.v1.session_pb2 import Session
from wakeline_console.pages.forks import tree_of
from wakeline_console.views import links
from wakeline_console.web.live_updates import STREAM_SECONDS, Change, LiveResponse
from wakeline_console.web.errors import BadRequest
from wakeline_console.web.routing import action, page
from wakeline_console.web.request_context import Visit

ENTRIES_AT_ONCE = 50

_SESSIONS_AT_ONCE = 50
_HEADS_AT_ONCE = 25
# A page that falls further behind is loaded again, and shows only the latest entries.
_MOST_ENTRIES_LIVE = 1000


async def listing(visit: Visit) -> Response:
    request = pb.ListSessionsRequest(
        page_size=_SESSIONS_AT_ONCE,
        page_token=visit.query("page"),
        owner=visit.query("user"),
        source_session_id=visit.query("source"),
        labels=visit.label(),
    )
    return await visit.show("sessions.html", listed=await visit.client.history.ListSessions(request))


async def transcript(visit: Visit) -> Response:
    """The latest entries, or those that end at the position `until`, or begin at `from` or at an `entry`.

    With `at`, the transcript is the one that ends at that checkpoint.
    """
    history, session_id = visit.client.history, visit.id("session")
    session: Session = (await history.GetSession(pb.GetSessionRequest(session_id=session_id))).session
    forwards = bool(visit.number("from") or visit.query("entry"))
    request = pb.ListEntriesRequest(
        session_id=session_id,
        checkpoint_id=visit.query("at") or session.checkpoint_id,
        page_size=ENTRIES_AT_ONCE,
        newest_first=not forwards,
        start_position=visit.number("from") or visit.number("until"),
        start_entry_id=visit.query("entry"),
    )
    if visit.part:
        listed, tree = await history.ListEntries(request), None
    else:
        listed, tree = await asyncio.gather(history.ListEntries(request), tree_of(visit, session))
    shown = sorted(listed.entries, key=lambda entry: entry.position)
    return await visit.show(
        "session.html",
        session=session,
        shown=shown,
        forwards=forwards,
        has_more=bool(listed.next_page_token),
        tree=tree,
    )


async def live(visit: Visit) -> Response:
    request = pb.WatchSessionRequest(session_id=visit.id("session"))
    if after := visit.query("after"):
        request.after_checkpoint_id = after

    async def changes() -> AsyncGenerator[Change]:
        sent = 0
        async for response in visit.client.history.WatchSession(request, timeout=STREAM_SECONDS):
            sent += len(response.entries)
            if response.rewound or response.deleted or sent > _MOST_ENTRIES_LIVE:
                yield Change("reload")
                return
            html = await visit.render("live_entries.html", session_id=request.session_id, shown=response.entries)
            yield Change("put", html, resume=response.checkpoint_id)

    return LiveResponse(visit.site, changes())


async def earlier_heads(visit: Visit) -> Response:
    history, session_id = visit.client.history, visit.id("session")
    request = pb.ListEarlierHeadsRequest(
        session_id=session_id, page_size=_HEADS_AT_ONCE, page_token=visit.query("page")
    )
    found, listed = await asyncio.gather(
        history.GetSession(pb.GetSessionRequest(session_id=session_id)), history.ListEarlierHeads(request)
    )
    return await visit.show("heads.html", session=found.session, listed=listed)


async def restore(visit: Visit) -> Response:
    request = pb.RewindSessionRequest(
        session_id=visit.id("session"), request_id=visit.field("request_id"), checkpoint_id=visit.field("checkpoint")
    )
    if not request.checkpoint_id:
        raise BadRequest("Choose the head to restore.")
    await visit.client.history.RewindSession(request)
    return visit.go_to(links.to("sessions", request.session_id))


ROUTES = [
    page("/sessions", listing),
    page("/sessions/{session}", transcript),
    page("/sessions/{session}/live", live),
    page("/sessions/{session}/heads", earlier_heads),
    action("/sessions/{session}/heads", restore),
]
