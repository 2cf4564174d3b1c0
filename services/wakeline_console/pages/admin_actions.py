"""An operator's pages of approvals, publications and webhook deliveries, with the actions on them."""

import asyncio

from starlette.responses import Response

from wakeline.publisher.v1 import admin_pb2 as pb
from wakeline.publisher.v1 import audit_pb2
from wakeline.publisher.v1.audit_pb2 import ApprovalStatus, DeliveryStatus
from wakeline.publisher.v1.service_pb2 import GetTaskRequest
from wakeline.publisher.v1.task_pb2 import Task
from wakeline.type.v1.receipt_pb2 import PublicationStatus
from wakeline_console.views import formats
from wakeline_console.web.errors import BadRequest
from wakeline_console.web.request_context import RequestContext
from wakeline_console.web.routing import action, page

_DELIVERIES_AT_ONCE = 50
_DECISIONS = {"approve": audit_pb2.APPROVAL_STATUS_APPROVED, "reject": audit_pb2.APPROVAL_STATUS_REJECTED}


async def pending_approvals(ctx: RequestContext) -> pb.ListApprovalsResponse | None:
    """Returns the approvals that nobody has decided yet, or None if the visitor is not an operator."""
    request = pb.ListApprovalsRequest(status=audit_pb2.APPROVAL_STATUS_PENDING, page_size=9)
    return await ctx.optional("the number of approvals that wait", ctx.client.github_admin.ListApprovals(request))


async def approvals(ctx: RequestContext) -> Response:
    request = pb.ListApprovalsRequest(
        page_token=ctx.query("page"), status=ctx.choice("status", ApprovalStatus), task_id=ctx.query("task")
    )
    listed = await ctx.client.github_admin.ListApprovals(request)
    tasks = await _tasks(ctx, {each.task_id for each in listed.approvals})
    return await _show(ctx, "approvals.html", listed=listed, tasks=tasks, statuses=formats.words(ApprovalStatus))


async def publications(ctx: RequestContext) -> Response:
    request = pb.ListPublicationsRequest(
        page_token=ctx.query("page"), status=ctx.choice("status", PublicationStatus), task_id=ctx.query("task")
    )
    listed = await ctx.client.github_admin.ListPublications(request)
    tasks = await _tasks(ctx, {each.task_id for each in listed.publications})
    return await _show(ctx, "publications.html", listed=listed, tasks=tasks, statuses=formats.words(PublicationStatus))


async def deliveries(ctx: RequestContext) -> Response:
    request = pb.ListDeliveriesRequest(
        page_size=_DELIVERIES_AT_ONCE,
        page_token=ctx.query("page"),
        status=ctx.choice("status", DeliveryStatus),
        pull_request=ctx.query("pull_request"),
    )
    listed = await ctx.client.github_admin.ListDeliveries(request)
    return await _show(ctx, "deliveries.html", listed=listed, statuses=formats.words(DeliveryStatus))


async def decide(ctx: RequestContext) -> Response:
    if ctx.form_field("decision") not in _DECISIONS:
        raise BadRequest("The decision must be to approve or to reject.")
    request = pb.DecideApprovalRequest(
        approval_id=ctx.path_id("approval"), status=_DECISIONS[ctx.form_field("decision")]
    )
    await ctx.client.github_admin.DecideApproval(request)
    return ctx.redirect(ctx.form_field("back"))


async def retry(ctx: RequestContext) -> Response:
    request = pb.RetryPublicationRequest(publication_id=ctx.path_id("publication"))
    await ctx.client.github_admin.RetryPublication(request)
    return ctx.redirect(ctx.form_field("back"))


async def cancel(ctx: RequestContext) -> Response:
    request = pb.CancelPublicationRequest(publication_id=ctx.path_id("publication"))
    await ctx.client.github_admin.CancelPublication(request)
    return ctx.redirect(ctx.form_field("back"))


async def _show(ctx: RequestContext, template: str, **values: object) -> Response:
    return await ctx.render_page(template, waiting=await pending_approvals(ctx), **values)


async def _tasks(ctx: RequestContext, task_ids: set[str]) -> dict[str, Task]:
    found = await asyncio.gather(*(ctx.client.publisher.GetTask(GetTaskRequest(task_id=each)) for each in task_ids))
    return {each.task.task_id: each.task for each in found}


ROUTES = [
    page("/reviews/approvals", approvals),
    page("/reviews/publications", publications),
    page("/reviews/deliveries", deliveries),
    action("/reviews/approvals/{approval}", decide),
    action("/reviews/publications/{publication}/retry", retry),
    action("/reviews/publications/{publication}/cancel", cancel),
]
