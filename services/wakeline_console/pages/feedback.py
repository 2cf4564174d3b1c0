"""Loads the feedback that pages show, and handles the forms that give, change and remove it."""

import asyncio

from starlette.responses import Response

from wakeline._feedback_values import value_of
from wakeline.trajectory.v1 import feedback_pb2 as pb
from wakeline_console.views.feedback import ITEMS_SHOWN, Panel, RunFeedback
from wakeline_console.web.errors import BadRequest
from wakeline_console.web.request_context import RequestContext
from wakeline_console.web.routing import action
from wakeline_wording.feedback import THUMBS

# One page of feedback serves all the findings of a review.
_ITEMS_FOR_A_REVIEW = 1000
_THUMBS = {"up": True, "down": False}


async def load_panel(ctx: RequestContext, run_id: str, step_id: str = "", finding_key: str = "") -> Panel | None:
    """Returns a target's panel, or None if the visitor cannot read the run's feedback."""
    return await ctx.optional("its feedback", _panel(ctx, run_id, step_id, finding_key))


async def load_for_review(ctx: RequestContext, run_id: str) -> RunFeedback | None:
    """Returns the feedback for a review's findings, or None if the visitor cannot read its run."""
    request = pb.ListFeedbackRequest(run_id=run_id, page_size=_ITEMS_FOR_A_REVIEW)
    return await ctx.optional("the feedback on its findings", _load(ctx, request)) if run_id else None


async def change(ctx: RequestContext) -> Response:
    """Sets or removes the visitor's thumb. The console's script is sent the changed panel, to put it in place."""
    run_id, step_id, finding_key = ctx.path_id("run"), ctx.form_field("step"), ctx.form_field("finding")
    key = {"run_id": run_id, "step_id": step_id, "finding_key": finding_key, "name": THUMBS}
    thumb = ctx.form_field("thumb")
    if thumb in _THUMBS:
        value, comment = value_of(_THUMBS[thumb]), ctx.form_field("comment").strip()
        await ctx.client.feedback.SetFeedback(pb.SetFeedbackRequest(**key, value=value, comment=comment))
    elif thumb == "none":
        await ctx.client.feedback.DeleteFeedback(pb.DeleteFeedbackRequest(**key))
    else:
        raise BadRequest("A thumb must be up, down or none.")
    if not ctx.part:
        return ctx.redirect(ctx.form_field("back"))
    return await ctx.render_page("feedback_panel.html", panel=await _panel(ctx, run_id, step_id, finding_key))


async def _panel(ctx: RequestContext, run_id: str, step_id: str, finding_key: str) -> Panel:
    request = pb.ListFeedbackRequest(run_id=run_id, step_id=step_id, finding_key=finding_key, page_size=ITEMS_SHOWN + 1)
    return (await _load(ctx, request)).panel(step_id, finding_key)


async def _load(ctx: RequestContext, request: pb.ListFeedbackRequest) -> RunFeedback:
    # The visitor's thumbs are asked for apart, because later feedback may have pushed them off the first page.
    own = pb.ListFeedbackRequest()
    own.MergeFrom(request)
    own.own, own.name, own.page_size = True, THUMBS, _ITEMS_FOR_A_REVIEW
    listed, thumbs = await asyncio.gather(*map(ctx.client.feedback.ListFeedback, (request, own)))
    return RunFeedback(request.run_id, listed.feedback, thumbs.feedback)


ROUTES = [action("/runs/{run}/feedback", change)]
