"""What waits for an operator, what was published, what GitHub sent, and the decisions about them."""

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
from wakeline_console.web.routing import action, page
from wakeline_console.web.request_context import Visit

_DELIVERIES_AT_ONCE = 50
_DECISIONS = {"approve": audit_pb2.APPROVAL_STATUS_APPROVED, "reject": audit_pb2.APPROVAL_STATUS_REJECTED}


async def waiting(visit: Visit) -> pb.ListApprovalsResponse | None:
    """The approvals that nobody has decided. None for a member."""
    request = pb.ListApprovalsRequest(status=audit_pb2.APPROVAL_STATUS_PENDING, page_size=9)
    return await visit.optional("the number of approvals that wait", visit.client.github_admin.ListApprovals(request))


async def approvals(visit: Visit) -> Response:
    request = pb.ListApprovalsRequest(
        page_token=visit.query("page"), status=visit.choice("status", ApprovalStatus), task_id=visit.query("task")
    )
    listed = await visit.client.github_admin.ListApprovals(request)
    tasks = await _tasks(visit, {each.task_id for each in listed.approvals})
    return await _show(visit, "approvals.html", listed=listed, tasks=tasks, statuses=formats.words(ApprovalStatus))


async def publications(visit: Visit) -> Response:
    request = pb.ListPublicationsRequest(
        page_token=visit.query("page"), status=visit.choice("status", PublicationStatus), task_id=visit.query("task")
    )
    listed = await visit.client.github_admin.ListPublications(request)
    tasks = await _tasks(visit, {each.task_id for each in listed.publications})
    return await _show(
        visit, "publications.html", listed=listed, tasks=tasks, statuses=formats.words(PublicationStatus)
    )


async def deliveries(visit: Visit) -> Response:
    request = pb.ListDeliveriesRequest(
        page_size=_DELIVERIES_AT_ONCE,
        page_token=visit.query("page"),
        status=visit.choice("status", DeliveryStatus),
        pull_request=visit.query("pull_request"),
    )
    listed = await visit.client.github_admin.ListDeliveries(request)
    return await _show(visit, "deliveries.html", listed=listed, statuses=formats.words(DeliveryStatus))


async def decide(visit: Visit) -> Response:
    if visit.field("decision") not in _DECISIONS:
        raise BadRequest("The decision must be to approve or to reject.")
    request = pb.DecideApprovalRequest(approval_id=visit.id("approval"), status=_DECISIONS[visit.field("decision")])
    await visit.client.github_admin.DecideApproval(request)
    return visit.go_to(visit.field("back"))


async def retry(visit: Visit) -> Response:
    await visit.client.github_admin.RetryPublication(pb.RetryPublicationRequest(publication_id=visit.id("publication")))
    return visit.go_to(visit.field("back"))


async def cancel(visit: Visit) -> Response:
    await visit.client.github_admin.CancelPublication(
        pb.CancelPublicationRequest(publication_id=visit.id("publication"))
    )
    return visit.go_to(visit.field("back"))


async def _show(visit: Visit, template: str, **values: object) -> Response:
    return await visit.show(template, waiting=await waiting(visit), **values)


async def _tasks(visit: Visit, task_ids: set[str]) -> dict[str, Task]:
    found = await asyncio.gather(*(visit.client.publisher.GetTask(GetTaskRequest(task_id=each)) for each in task_ids))
    return {each.task.task_id: each.task for each in found}


ROUTES = [
    page("/reviews/approvals", approvals),
    page("/reviews/publications", publications),
    page("/reviews/deliveries", deliveries),
    action("/reviews/approvals/{approval}", decide),
    action("/reviews/publications/{publication}/retry", retry),
    action("/reviews/publications/{publication}/cancel", cancel),
]
