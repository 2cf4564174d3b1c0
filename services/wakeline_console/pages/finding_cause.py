"""Leads from a finding to the model call that made it, and confirms on that call's pages that it did."""

from starlette.responses import Response

import wakeline
from wakeline.trajectory.v1.run_pb2 import STEP_KIND_MODEL_CALL, Step
from wakeline_console.views import links
from wakeline_console.web.errors import PageNotFound
from wakeline_console.web.request_context import RequestContext
from wakeline_console.web.routing import page


class NoSuchFinding(PageNotFound):
    title = "No such finding"
    advice = "Check the link. The run's page lists the findings that it made."


async def cause(ctx: RequestContext) -> Response:
    """Redirects to the call that made a finding or, without a finding, to the one that submitted the review."""
    run_id, key = ctx.path_id("run"), ctx.query("finding")
    try:
        explained = await _explain(ctx) if key else None
        step = explained.step if explained else await ctx.explain.review_step(run_id)
    except wakeline.NotFound:
        raise PageNotFound("No such run. An outside agent's run is here only if that agent records it.") from None
    if step is None:
        return ctx.redirect(links.to("runs", run_id, untraced="1"))
    tab = ["input"] if step.kind == STEP_KIND_MODEL_CALL else []
    made_in = explained.run_id if explained else run_id
    return ctx.redirect(links.to("runs", made_in, "steps", step.step_id, *tab, finding=key))


async def finding_of(ctx: RequestContext, step: Step) -> wakeline.FindingExplanation | None:
    """Returns the finding that a step's address names, if any. Raises unless that step made the finding."""
    explained = await _explain(ctx) if ctx.query("finding") else None
    if explained is None:
        return None
    if not (explained.step and (explained.run_id, explained.step.step_id) == (ctx.path_id("run"), step.step_id)):
        raise NoSuchFinding("This step did not make that finding.")
    return explained


async def _explain(ctx: RequestContext) -> wakeline.FindingExplanation | None:
    """Returns None if the publisher cannot say whether the finding exists."""
    try:
        explained = await ctx.explain.finding(ctx.path_id("run"), ctx.query("finding"))
    except (wakeline.Unavailable, wakeline.DeadlineExceeded) as error:
        ctx.note_unavailable({"the finding": error})
        return None
    if explained is None:
        raise NoSuchFinding("The run's review has no finding with that key.")
    return explained


ROUTES = [page("/runs/{run}/cause", cause)]
