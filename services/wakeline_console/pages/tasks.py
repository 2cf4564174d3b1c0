"""The pages that list review tasks, and show one task with its findings, publications and activity."""

import asyncio
import re

from starlette.responses import Response

from wakeline.publisher.v1 import admin_pb2 as admin_pb
from wakeline.publisher.v1 import service_pb2 as pb
from wakeline.publisher.v1.task_pb2 import TaskStatus
from wakeline_console.pages.admin_actions import pending_approvals
from wakeline_console.views import findings, formats, policy_changes
from wakeline_console.web.request_context import RequestContext
from wakeline_console.web.routing import page

_TASKS_AT_ONCE = 50
_FINDINGS_AT_ONCE = 30
_ACTIVITY_SHOWN = 100


async def listing(ctx: RequestContext) -> Response:
    pull_request = ctx.query("pull_request")
    pull = re.fullmatch(r"(.*)#([0-9]{1,9})", pull_request)
    request = pb.ListTasksRequest(
        page_size=_TASKS_AT_ONCE,
        page_token=ctx.query("page"),
        status=ctx.choice("status", TaskStatus),
        reviewer=ctx.query("reviewer"),
        repository=pull[1] if pull else pull_request,
        number=int(pull[2]) if pull else 0,
    )
    listed, undecided = await asyncio.gather(ctx.client.publisher.ListTasks(request), pending_approvals(ctx))
    return await ctx.render_page("reviews.html", listed=listed, waiting=undecided, statuses=formats.words(TaskStatus))


async def details(ctx: RequestContext) -> Response:
    """Shows a task. A member sees only the assessment's own publication, and none of the operators' lists."""
    publisher, admin = ctx.client.publisher, ctx.client.github_admin
    task = (await publisher.GetTask(pb.GetTaskRequest(task_id=ctx.path_id("task")))).task
    review = pb.GetPublicationResponse()
    if task.publication_id:
        review = await publisher.GetPublication(pb.GetPublicationRequest(publication_id=task.publication_id))
    publications, approvals, activity = await asyncio.gather(
        ctx.optional(
            "the publications", admin.ListPublications(admin_pb.ListPublicationsRequest(task_id=task.task_id))
        ),
        ctx.optional("the approvals", admin.ListApprovals(admin_pb.ListApprovalsRequest(task_id=task.task_id))),
        ctx.optional(
            "the activity",
            admin.ListActivity(admin_pb.ListActivityRequest(task_id=task.task_id, page_size=_ACTIVITY_SHOWN)),
        ),
    )
    own = [review.publication] if task.publication_id else []
    first, ranked = ctx.number("first"), findings.by_severity(review)
    return await ctx.render_page(
        "task.html",
        task=task,
        review=review,
        findings=[findings.view_of(each, review) for each in ranked[first : first + _FINDINGS_AT_ONCE]],
        next_finding=first + _FINDINGS_AT_ONCE if ranked[first + _FINDINGS_AT_ONCE :] else 0,
        is_operator=publications is not None,
        publications=publications or admin_pb.ListPublicationsResponse(publications=own),
        approvals=approvals or admin_pb.ListApprovalsResponse(),
        activity=activity,
        policy=policy_changes.of_policy(task.policy),
    )


ROUTES = [page("/reviews", listing), page("/tasks/{task}", details)]
