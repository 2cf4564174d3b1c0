"""The form that forks a session, and the tree of a session's forks."""

import asyncio
from dataclasses import dataclass, field

from starlette.responses import Response

import wakeline
from wakeline.history.v1 import service_pb2 as pb
from wakeline.history.v1.session_pb2 import Session
from wakeline.runtime.v1.service_pb2 import LaunchRequest, ListProfilesRequest
from wakeline_console.pages.fork_and_launch import fork_and_launch
from wakeline_console.views import links
from wakeline_console.web.request_context import RequestContext
from wakeline_console.web.routing import action, page

_ANCESTORS_SHOWN = 8
_FORKS_SHOWN = 12
_SESSIONS_SEARCHED = 40


@dataclass(slots=True)
class Branch:
    session: Session
    forks: list["Branch"] = field(default_factory=list)
    # Whether `forks` has all of the session's forks.
    is_whole: bool = False


async def load_fork_tree(ctx: RequestContext, session: Session) -> Branch:
    """Loads the fork tree from the session's oldest remaining ancestor. A cut tree still includes the path to
    `session`.
    """
    history, line = ctx.client.history, [Branch(session)]
    while (source := line[0].session.source_session_id) and len(line) <= _ANCESTORS_SHOWN:
        try:
            ancestor = (await history.GetSession(pb.GetSessionRequest(session_id=source))).session
        except wakeline.NotFound:
            break
        line.insert(0, Branch(ancestor, [line[0]]))

    async def grow(branch: Branch) -> list[Branch]:
        request = pb.ListSessionsRequest(source_session_id=branch.session.session_id, page_size=_FORKS_SHOWN)
        listed, known = await history.ListSessions(request), {fork.session.session_id for fork in branch.forks}
        new = [Branch(fork) for fork in listed.sessions if fork.session_id not in known]
        branch.forks = sorted([*branch.forks, *new], key=lambda fork: fork.session.create_time.ToNanoseconds())
        branch.is_whole = not listed.next_page_token
        return new

    level, left = line, _SESSIONS_SEARCHED
    while level := level[:left]:
        left -= len(level)
        level = [fork for new in await asyncio.gather(*map(grow, level)) for fork in new]
    return line[0]


async def form(ctx: RequestContext) -> Response:
    history, session_id = ctx.client.history, ctx.path_id("session")
    found = await history.GetSession(pb.GetSessionRequest(session_id=session_id))
    last = pb.ListEntriesRequest(session_id=session_id, checkpoint_id=ctx.query("at"), newest_first=True, page_size=1)
    listed, offered = await asyncio.gather(
        history.ListEntries(last),
        ctx.optional("the agent profiles", ctx.client.runtime.ListProfiles(ListProfilesRequest())),
    )
    entry = next(iter(listed.entries), None)
    return await ctx.render_page(
        "fork.html",
        session=found.session,
        of_another_user=found.of_another_user,
        entry=entry,
        profiles=offered.profiles if offered else [],
    )


async def fork(ctx: RequestContext) -> Response:
    """Creates the fork, and optionally launches on it. The form carries the new ids, so it is idempotent."""
    session_id, execution_id = ctx.form_field("session_id"), ctx.form_field("execution_id")
    request = pb.ForkSessionRequest(
        session_id=session_id,
        source_session_id=ctx.path_id("session"),
        checkpoint_id=ctx.form_field("at"),
        owned_by_caller=not ctx.form_field("for_owner"),
    )
    if ctx.form_field("then") != "continue":
        await ctx.client.history.ForkSession(request)
        return ctx.redirect(links.to("sessions", session_id))
    launch = LaunchRequest(
        execution_id=execution_id,
        session_id=session_id,
        profile=ctx.form_field("profile"),
        prompt=ctx.form_field("prompt"),
    )
    await fork_and_launch(ctx, request, launch)
    return ctx.redirect(links.to("executions", execution_id))


ROUTES = [page("/sessions/{session}/fork", form), action("/sessions/{session}/fork", fork)]
