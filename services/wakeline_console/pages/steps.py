"""The page that shows one step of a run beside the run's waterfall, with its texts as excerpts and downloads."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any, cast

from starlette.responses import Response

import wakeline
from wakeline.history.v1.entry_pb2 import Entry
from wakeline.history.v1.service_pb2 import ListEntriesRequest
from wakeline.trajectory.v1 import service_pb2 as pb
from wakeline.trajectory.v1.run_pb2 import STEP_KIND_MODEL_CALL, STEP_KIND_TOOL_CALL, Run, Step
from wakeline_console.pages.feedback import load_panel
from wakeline_console.pages.finding_cause import finding_of
from wakeline_console.pages.runs import get_run, load_calls, load_waterfall
from wakeline_console.views import excerpts, findings, links
from wakeline_console.views.conversation import Conversation
from wakeline_console.web.errors import PageNotFound
from wakeline_console.web.file_responses import DOWNLOAD_SECONDS, download
from wakeline_console.web.request_context import RequestContext
from wakeline_console.web.routing import page

PARTS = {
    "input": pb.STEP_PART_INPUT,
    "output": pb.STEP_PART_OUTPUT,
    "messages": pb.STEP_PART_MESSAGES,
    "reply": pb.STEP_PART_REPLY,
    "span": pb.STEP_PART_SPAN,
}
_RELATIVES_SHOWN = 50


async def details(ctx: RequestContext) -> Response:
    run, step = await get_step(ctx)
    cause = await finding_of(ctx, step)
    calls, relatives, given, got, reply = await asyncio.gather(
        load_calls(ctx, run, {step.call_id} if step.kind == STEP_KIND_MODEL_CALL else set()),
        _steps_of_same_call(ctx, run, step),
        _text(ctx, run, step, "input"),
        _text(ctx, run, step, "output"),
        _reply(ctx, run, step),
    )
    recorded = Conversation.parse(reply.json) if len(reply.json.encode()) < excerpts.PART_BYTES else None
    shown = {"call": calls.get(step.call_id), "relatives": relatives, "given": given, "got": got}
    return await show_step(ctx, "step.html", run, step, cause, **shown, answer=reply.entries, reply=recorded)


async def text_part(ctx: RequestContext) -> Response:
    run, step = await get_step(ctx)
    name, offset = ctx.path_id("text"), ctx.number("offset")
    if name not in ("input", "output"):
        raise PageNotFound("A step has no such text.")
    return await ctx.render_page("excerpt.html", excerpt=await _excerpt(ctx, run, step, name, offset))


async def text_download(ctx: RequestContext) -> Response:
    name = ctx.path_id("text")
    if name not in PARTS:
        raise PageNotFound("A step has no such text.")
    return await download(
        chunks(ctx, ctx.path_id("run"), ctx.path_id("step"), name, seconds=DOWNLOAD_SECONDS), f"{name}.txt"
    )


async def get_step(ctx: RequestContext) -> tuple[Run, Step]:
    request = pb.GetStepRequest(run_id=ctx.path_id("run"), step_id=ctx.path_id("step"))
    return await get_run(ctx), (await ctx.client.trajectory.GetStep(request)).step


async def show_step(
    ctx: RequestContext,
    template: str,
    run: Run,
    step: Step,
    cause: wakeline.FindingExplanation | None,
    **values: object,
) -> Response:
    """Renders a step's page. `cause` is the finding that the visitor came from, which the step made."""
    finding = findings.view_of(cause.finding, cause.review) if cause else None
    steps = None if ctx.part else await load_waterfall(ctx, run)
    values["step_feedback"] = await load_panel(ctx, run.run_id, step.step_id)
    if cause:
        submitter = cause.review.publication.run_id
        values["finding_feedback"] = await load_panel(ctx, submitter, finding_key=cause.finding.key)
    return await ctx.render_page(template, run=run, step=step, steps=steps, finding=finding, **values)


async def _steps_of_same_call(ctx: RequestContext, run: Run, step: Step) -> list[Step]:
    """Returns the other steps of this step's model call: the call itself, and the tools that it asked for."""
    if not step.call_id:
        return []
    request = pb.ListStepsRequest(run_id=run.run_id, call_id=step.call_id, page_size=_RELATIVES_SHOWN)
    return [each for each in (await ctx.client.trajectory.ListSteps(request)).steps if each.step_id != step.step_id]


async def chunks(
    ctx: RequestContext, run_id: str, step_id: str, name: str, offset: int = 0, seconds: float | None = None
) -> AsyncGenerator[bytes]:
    request = pb.ReadStepRequest(run_id=run_id, step_id=step_id, part=PARTS[name], offset=offset)
    stream = cast("AsyncGenerator[Any]", ctx.client.trajectory.ReadStep(request, timeout=seconds))
    async with aclosing(stream):
        async for response in stream:
            yield response.data


async def _reply(ctx: RequestContext, run: Run, step: Step) -> wakeline.ModelReply:
    if step.kind != STEP_KIND_MODEL_CALL:
        return wakeline.ModelReply()
    reply = await ctx.explain.reply(run.run_id, step.step_id, whole=False)
    ctx.note_unavailable(reply.unavailable, entries="the model's thinking")
    return reply


async def _text(ctx: RequestContext, run: Run, step: Step, name: str) -> Entry | excerpts.Excerpt | None:
    """Returns a step's input or output. Its session entry is preferred, which is whole and has a tool's trace."""
    text = getattr(step, name)
    if text.entry_id and run.session_id and not run.erased:
        request = ListEntriesRequest(session_id=run.session_id, start_entry_id=text.entry_id, page_size=1)
        listed = await ctx.optional(f"the whole {name}", ctx.client.history.ListEntries(request))
        if listed and listed.entries:
            entry: Entry = listed.entries[0]
            return entry
    return await _excerpt(ctx, run, step, name, 0) if text.text else None


async def _excerpt(ctx: RequestContext, run: Run, step: Step, name: str, offset: int) -> excerpts.Excerpt:
    text = getattr(step, name)
    data = text.text.encode()
    if offset or len(data) < text.size_bytes:
        data = await excerpts.beginning(chunks(ctx, run.run_id, step.step_id, name, offset))
    address = links.to("runs", run.run_id, "steps", step.step_id, "texts", name)
    return excerpts.cut(data, address, text.size_bytes, offset, shown_as=_format_of(step, name))


def _format_of(step: Step, name: str) -> excerpts.Format:
    if step.kind == STEP_KIND_TOOL_CALL or getattr(step, name).text.startswith(("{", '["', "[{")):
        return "data"
    return "markdown" if step.kind == STEP_KIND_MODEL_CALL and name == "output" else "text"


ROUTES = [
    page("/runs/{run}/steps/{step}", details),
    page("/runs/{run}/steps/{step}/texts/{text}", text_part),
    page("/runs/{run}/steps/{step}/texts/{text}/download", text_download),
]
