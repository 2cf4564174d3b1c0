"""Reads the filters of the list of runs from a page's address."""

from wakeline.trajectory.v1.service_pb2 import ListRunsRequest
from wakeline.type.v1.termination_pb2 import Termination
from wakeline_console.views import formats
from wakeline_console.web.errors import BadRequest
from wakeline_console.web.request_context import RequestContext
from wakeline_wording.feedback import parse_filter

_RUNNING = "running"
STATUSES = [_RUNNING, *formats.words(Termination)]


def request_from(ctx: RequestContext) -> ListRunsRequest:
    request = ListRunsRequest(
        agent_id=ctx.query("agent"),
        model=ctx.query("model"),
        owner=ctx.query("user"),
        pull_request=ctx.query("pull_request"),
        session_id=ctx.query("session"),
        execution_id=ctx.query("execution"),
        task_id=ctx.query("task"),
        parent_run_id=ctx.query("parent"),
        labels=ctx.label(),
    )
    if ctx.query("feedback"):
        try:
            request.feedback.append(parse_filter(ctx.query("feedback")))
        except ValueError as error:
            raise BadRequest(str(error)) from None
    if ctx.query("status"):
        request.termination = ctx.choice("status", Termination, zero=_RUNNING)
    ctx.set_days(request.start_time, request.end_time)
    return request
