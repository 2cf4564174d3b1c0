"""Each connection's reviewers, and one reviewer's policy with its revisions."""

import itertools

from starlette.responses import Response

from wakeline.publisher.v1 import admin_pb2 as pb
from wakeline_console.pages.admin_actions import waiting
from wakeline_console.views import policy_changes
from wakeline_console.web.errors import Missing
from wakeline_console.web.routing import page
from wakeline_console.web.request_context import Visit

_REVISIONS_AT_ONCE = 20


async def connections(visit: Visit) -> Response:
    listed = await visit.client.github_admin.ListConnections(pb.ListConnectionsRequest(page_token=visit.query("page")))
    return await visit.show("connections.html", listed=listed, waiting=await waiting(visit))


async def reviewer(visit: Visit) -> Response:
    admin, connection_id, name = visit.client.github_admin, visit.id("connection"), visit.id("reviewer")
    connection = (await admin.GetConnection(pb.GetConnectionRequest(connection_id=connection_id))).connection
    request = pb.ListPolicyRevisionsRequest(
        connection_id=connection_id, reviewer=name, page_size=_REVISIONS_AT_ONCE, page_token=visit.query("page")
    )
    listed = await admin.ListPolicyRevisions(request)
    if not listed.revisions:
        raise Missing("The connection has no such reviewer.")
    # The last of a page is compared with the first of the next.
    request.page_token, request.page_size = listed.next_page_token, 1
    earlier = (await admin.ListPolicyRevisions(request)).revisions[:] if request.page_token else []
    befores = [*listed.revisions[1:], *earlier]
    history = [
        (revision, policy_changes.edits(before.reviewer, revision.reviewer) if before else None)
        for revision, before in itertools.zip_longest(listed.revisions, befores)
    ]
    current = next((each for each in connection.settings.reviewers if each.name == name), None)
    return await visit.show(
        "policy.html",
        connection=connection,
        name=name,
        current=current,
        policy=policy_changes.of_reviewer(current) if current else [],
        history=history,
        listed=listed,
    )


ROUTES = [page("/reviews/policy", connections), page("/reviews/policy/{connection}/{reviewer}", reviewer)]
