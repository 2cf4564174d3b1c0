"""Reads the filters of the list of runs from a page's address."""

from typing import Any

from wakeline.trajectory.v1.service_pb2 import ListRunsRequest, ReplayFilter
from wakeline.type.v1.termination_pb2 import Termination
from wakeline_console.views import formats
from wakeline_console.web.errors import BadRequest
from wakeline_console.web.request_context import RequestContext
from wakeline_wording.feedback import parse_filter

_RUNNING = "running"
STATUSES = [_RUNNING, *formats.words(Termination)]
# The parameters that `shared_fields` reads. Only a link sets `also_label`.
SHARED = ("agent", "version", "model", "tool", "user", "repository", "label", "also_label", "feedback", "replays")


def request_from(ctx: RequestContext) -> ListRunsRequest:
    request = ListRunsRequest(
        pull_request=ctx.query("pull_request"),
        session_id=ctx.query("session"),
        execution_id=ctx.query("execution"),
        task_id=ctx.query("task"),
        parent_run_id=ctx.query("parent"),
        **shared_fields(ctx),
    )
    if ctx.query("status"):
        request.termination = ctx.choice("status", Termination, zero=_RUNNING)
    ctx.set_days(request.start_time, request.end_time)
    return request


def shared_fields(ctx: RequestContext) -> dict[str, Any]:
    """Returns the filters that the list of runs and the page of usage share, by their names in both requests."""
    try:
        feedback = [parse_filter(ctx.query("feedback"))] if ctx.query("feedback") else []
    except ValueError as error:
        raise BadRequest(str(error)) from None
    return {
        "agent_id": ctx.query("agent"),
        "agent_version": ctx.query("version"),
        "model": ctx.query("model"),
        "tool": ctx.query("tool"),
        "owner": ctx.query("user"),
        "repository": ctx.query("repository"),
        "labels": ctx.label() | ctx.label("also_label"),
        "feedback": feedback,
        "replays": ctx.choice("replays", ReplayFilter),
    }
