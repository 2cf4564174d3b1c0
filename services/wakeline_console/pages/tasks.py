"""The pages that list review tasks, and show one task with its runs, findings, answers, publications and activity."""

import asyncio

from starlette.responses import Response

from wakeline.publisher.v1 import admin_pb2 as admin_pb
from wakeline.publisher.v1 import service_pb2 as pb
from wakeline.publisher.v1.audit_pb2 import Publication
from wakeline.publisher.v1.task_pb2 import TaskStatus
from wakeline.trajectory.v1.service_pb2 import ListRunsRequest, SummarizeUsageRequest
from wakeline.type.v1 import receipt_pb2
from wakeline.type.v1.usage_pb2 import Cost
from wakeline_console.pages.admin_actions import pending_approvals
from wakeline_console.pages.feedback import load_for_review
from wakeline_console.views import findings, formats, policy_changes
from wakeline_console.web.request_context import RequestContext
from wakeline_console.web.routing import page

_TASKS_AT_ONCE = 50
_FINDINGS_AT_ONCE = 30
_ACTIVITY_SHOWN = 100
_RUNS_PRICED = 20


async def listing(ctx: RequestContext) -> Response:
    request = pb.ListTasksRequest(
        page_size=_TASKS_AT_ONCE,
        page_token=ctx.query("page"),
        status=ctx.choice("status", TaskStatus),
        reviewer=ctx.query("reviewer"),
        repository=ctx.query("pull_request"),
    )
    listed, undecided = await asyncio.gather(ctx.client.publisher.ListTasks(request), pending_approvals(ctx))
    return await ctx.render_page("reviews.html", listed=listed, waiting=undecided, statuses=formats.words(TaskStatus))


async def details(ctx: RequestContext) -> Response:
    """Shows a task. Its assessments come one at a time, newest first. A member sees no approvals or activity."""
    publisher, admin, task_id = ctx.client.publisher, ctx.client.github_admin, ctx.path_id("task")
    found = await publisher.GetTask(pb.GetTaskRequest(task_id=task_id))
    assessments, answers, publications = await asyncio.gather(
        _publications(ctx, "review", receipt_pb2.PUBLICATION_KIND_ASSESSMENT, page_size=1),
        _publications(ctx, "answers", receipt_pb2.PUBLICATION_KIND_COMMENT),
        _publications(ctx, "receipts", receipt_pb2.PUBLICATION_KIND_UNSPECIFIED),
    )
    review, approvals, activity, costs = await asyncio.gather(
        _in_full(ctx, next(iter(assessments.publications), None)),
        ctx.optional("the approvals", admin.ListApprovals(admin_pb.ListApprovalsRequest(task_id=task_id))),
        ctx.optional(
            "the activity", admin.ListActivity(admin_pb.ListActivityRequest(task_id=task_id, page_size=_ACTIVITY_SHOWN))
        ),
        ctx.optional("the cost of its runs", _costs(ctx, task_id)),
    )
    first, ranked = ctx.number("first"), findings.by_severity(review)
    submitter = review.publication.run_id or found.task.carried_over.run_id
    return await ctx.render_page(
        "task.html",
        task=found.task,
        runs=found.runs,
        costs=costs or {},
        review=review,
        earlier_review=assessments.next_page_token,
        findings=[findings.view_of(each, review) for each in ranked[first : first + _FINDINGS_AT_ONCE]],
        next_finding=first + _FINDINGS_AT_ONCE if ranked[first + _FINDINGS_AT_ONCE :] else 0,
        run_feedback=await load_for_review(ctx, submitter) if ranked else None,
        answers=answers,
        is_operator=approvals is not None,
        publications=publications,
        approvals=approvals or admin_pb.ListApprovalsResponse(),
        activity=activity,
        policy=policy_changes.of_policy(found.task.policy),
    )


async def _publications(
    ctx: RequestContext, parameter: str, kind: receipt_pb2.PublicationKind.ValueType, page_size: int = 0
) -> pb.ListTaskPublicationsResponse:
    """Returns the page of the task's publications whose token is in the query parameter."""
    request = pb.ListTaskPublicationsRequest(
        task_id=ctx.path_id("task"), kind=kind, page_size=page_size, page_token=ctx.query(parameter)
    )
    return await ctx.client.publisher.ListTaskPublications(request)


async def _costs(ctx: RequestContext, task_id: str) -> dict[str, Cost]:
    """Returns the cost of the task's latest recorded runs, each with that of its child runs."""
    trajectory = ctx.client.trajectory
    costs = {}
    for run in (await trajectory.ListRuns(ListRunsRequest(task_id=task_id, page_size=_RUNS_PRICED))).runs:
        family = SummarizeUsageRequest(run_id=run.run_id, include_descendants=True)
        costs[run.run_id] = (await trajectory.SummarizeUsage(family)).total.cost
    return costs


async def _in_full(ctx: RequestContext, publication: Publication | None) -> pb.GetPublicationResponse:
    if publication is None:
        return pb.GetPublicationResponse()
    request = pb.GetPublicationRequest(publication_id=publication.receipt.publication_id)
    return await ctx.client.publisher.GetPublication(request)


ROUTES = [page("/reviews", listing), page("/tasks/{task}", details)]
