"""The page that shows what a model call was sent, with downloads of the request and of each message."""

import asyncio

from starlette.responses import Response

import wakeline
from wakeline_console.pages.finding_cause import finding_of
from wakeline_console.pages.steps import show_step
from wakeline_console.views import links
from wakeline_console.views.conversation import Conversation
from wakeline_console.web.errors import PageNotFound
from wakeline_console.web.file_responses import download
from wakeline_console.web.request_context import RequestContext
from wakeline_console.web.routing import page
from wakeline_wording import flagged_lines


async def model_input(ctx: RequestContext) -> Response:
    sent = await _load(ctx)
    conversation = await asyncio.to_thread(Conversation.parse, sent.json) if sent.json else None
    cause = await finding_of(ctx, sent.step)
    seen = await asyncio.to_thread(flagged_lines.find, sent, cause) if cause else None
    shown = {"sent": sent, "conversation": conversation, "first": ctx.number("first"), "seen": seen}
    return await show_step(ctx, "model_input.html", sent.run, sent.step, cause, **shown)


async def piece_excerpt(ctx: RequestContext) -> Response:
    conversation, index = await _conversation(ctx)
    address = links.to("runs", ctx.path_id("run"), "steps", ctx.path_id("step"), "input", "pieces", index)
    return await ctx.render_page(
        "excerpt.html", excerpt=conversation.parts[index].excerpt(address, ctx.number("offset"))
    )


async def piece_download(ctx: RequestContext) -> Response:
    conversation, index = await _conversation(ctx)
    return await download(conversation.parts[index].data, f"message-{index + 1}.txt")


async def whole_download(ctx: RequestContext) -> Response:
    return await download((await _load_json(ctx)).encode(), "model-input.json")


async def _conversation(ctx: RequestContext) -> tuple[Conversation, int]:
    conversation = await asyncio.to_thread(Conversation.parse, (await _load_json(ctx)))
    if ctx.number("piece") >= len(conversation.parts):
        raise PageNotFound("The call has no such message.")
    return conversation, ctx.number("piece")


async def _load_json(ctx: RequestContext) -> str:
    if not (json := (await _load(ctx)).json):
        raise PageNotFound("The call was recorded without its messages.")
    return json


async def _load(ctx: RequestContext) -> wakeline.ModelInput:
    # A finding's lines may be in any entry of the session, however early or large.
    sent = await ctx.explain.input(ctx.path_id("run"), ctx.path_id("step"), whole=bool(ctx.query("finding")))
    ctx.note_unavailable(sent.unavailable, json="the exact request", entries="the session")
    return sent


ROUTES = [
    page("/runs/{run}/steps/{step}/input", model_input),
    page("/runs/{run}/steps/{step}/input/download", whole_download),
    page("/runs/{run}/steps/{step}/input/pieces/{piece}", piece_excerpt),
    page("/runs/{run}/steps/{step}/input/pieces/{piece}/download", piece_download),
]
