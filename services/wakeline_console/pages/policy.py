"""The pages that list each connection's reviewers, and show one reviewer's policy with its revisions."""

import itertools

from starlette.responses import Response

from wakeline.publisher.v1 import admin_pb2 as pb
from wakeline_console.pages.admin_actions import pending_approvals
from wakeline_console.views import policy_changes
from wakeline_console.web.errors import PageNotFound
from wakeline_console.web.request_context import RequestContext
from wakeline_console.web.routing import page

_REVISIONS_AT_ONCE = 20


async def connections(ctx: RequestContext) -> Response:
    listed = await ctx.client.github_admin.ListConnections(pb.ListConnectionsRequest(page_token=ctx.query("page")))
    return await ctx.render_page("connections.html", listed=listed, waiting=await pending_approvals(ctx))


async def reviewer(ctx: RequestContext) -> Response:
    admin, connection_id, name = ctx.client.github_admin, ctx.path_id("connection"), ctx.path_id("reviewer")
    connection = (await admin.GetConnection(pb.GetConnectionRequest(connection_id=connection_id))).connection
    request = pb.ListPolicyRevisionsRequest(
        connection_id=connection_id, reviewer=name, page_size=_REVISIONS_AT_ONCE, page_token=ctx.query("page")
    )
    listed = await admin.ListPolicyRevisions(request)
    if not listed.revisions:
        raise PageNotFound("The connection has no such reviewer.")
    # The last of a page is compared with the first of the next.
    request.page_token, request.page_size = listed.next_page_token, 1
    earlier = (await admin.ListPolicyRevisions(request)).revisions[:] if request.page_token else []
    befores = [*listed.revisions[1:], *earlier]
    current = next((each for each in connection.settings.reviewers if each.name == name), None)
    shown = [*(each.reviewer for each in (*listed.revisions, *earlier)), *([current] if current else [])]
    ids = {override.repository_id for each in shown for override in each.overrides}
    names = await ctx.optional("the names of repositories", _repository_names(ctx, connection_id, ids)) or {}
    history = [
        (revision, policy_changes.edits(before.reviewer, revision.reviewer, names) if before else None)
        for revision, before in itertools.zip_longest(listed.revisions, befores)
    ]
    return await ctx.render_page(
        "policy.html",
        connection=connection,
        name=name,
        current=current,
        policy=policy_changes.of_reviewer(current, names) if current else [],
        history=history,
        listed=listed,
    )


async def _repository_names(ctx: RequestContext, connection_id: str, ids: set[int]) -> dict[int, str]:
    """Asks GitHub for the installation's repositories, until all of `ids` are among them."""
    request = pb.ListRepositoriesRequest(connection_id=connection_id)
    names: dict[int, str] = {}
    while not ids <= names.keys():
        listed = await ctx.client.github_admin.ListRepositories(request)
        names |= {each.repository_id: each.repository for each in listed.repositories}
        request.page_token = listed.next_page_token
        if not request.page_token:
            break
    return names


ROUTES = [page("/reviews/policy", connections), page("/reviews/policy/{connection}/{reviewer}", reviewer)]
