"""What a model was sent, from the best source that there is."""

import asyncio
from dataclasses import dataclass

from starlette.responses import Response

from wakeline.history.v1.service_pb2 import ListEntriesRequest
from wakeline.runtime.v1.service_pb2 import ReadModelRequestRequest
from wakeline.trajectory.v1.run_pb2 import STEP_KIND_MODEL_CALL, Run, Step
from wakeline_console.pages.sessions import ENTRIES_AT_ONCE
from wakeline_console.pages.steps import chunks, get_step, show_step, steps_of_same_call
from wakeline_console.views import links
from wakeline_console.views.conversation import Conversation
from wakeline_console.web.errors import PageNotFound
from wakeline_console.web.file_responses import download
from wakeline_console.web.request_context import RequestContext
from wakeline_console.web.routing import page


@dataclass(frozen=True, slots=True)
class Sent:
    json: str
    # Set if the runtime rebuilt the request's body. Otherwise these are the messages that the step recorded.
    digest: str = ""
    is_exact: bool = False


async def sent(ctx: RequestContext) -> Response:
    run, step = await get_step(ctx)
    found = None if run.erased else await _find(ctx, run, step)
    conversation = await asyncio.to_thread(Conversation.parse, found.json) if found else None
    session = None
    if not (found or run.erased) and step.messages.entry_id and run.session_id:
        request = ListEntriesRequest(
            session_id=run.session_id,
            start_entry_id=step.messages.entry_id,
            newest_first=True,
            page_size=ENTRIES_AT_ONCE,
        )
        session = await ctx.optional("the session", ctx.client.history.ListEntries(request))
    first = ctx.number("first")
    return await show_step(
        ctx, "model_input.html", run, step, sent=found, conversation=conversation, first=first, session=session
    )


async def piece_part(ctx: RequestContext) -> Response:
    conversation, index = await _conversation(ctx)
    address = links.to("runs", ctx.path_id("run"), "steps", ctx.path_id("step"), "input", "pieces", index)
    return await ctx.render_page(
        "excerpt.html", excerpt=conversation.parts[index].excerpt(address, ctx.number("offset"))
    )


async def piece_download(ctx: RequestContext) -> Response:
    conversation, index = await _conversation(ctx)
    return await download(conversation.parts[index].data, f"message-{index + 1}.txt")


async def whole_download(ctx: RequestContext) -> Response:
    return await download((await _required(ctx)).json.encode(), "model-input.json")


async def _conversation(ctx: RequestContext) -> tuple[Conversation, int]:
    conversation = await asyncio.to_thread(Conversation.parse, (await _required(ctx)).json)
    if ctx.number("piece") >= len(conversation.parts):
        raise PageNotFound("The call has no such message.")
    return conversation, ctx.number("piece")


async def _required(ctx: RequestContext) -> Sent:
    found = await _find(ctx, *await get_step(ctx))
    if found is None:
        raise PageNotFound("The call was recorded without its messages.")
    return found


async def _find(ctx: RequestContext, run: Run, step: Step) -> Sent | None:
    is_the_runtimes = run.execution_id and step.call_id and not run.traced
    if is_the_runtimes and (rebuilt := await ctx.optional("the exact request", _rebuilt(ctx, run, step))):
        return rebuilt
    # Of several spans that describe one call, often only one has the messages.
    others = await steps_of_same_call(ctx, run, step) if run.traced else []
    for each in (step, *(other for other in others if other.kind == STEP_KIND_MODEL_CALL)):
        if recorded := b"".join([chunk async for chunk in chunks(ctx, run.run_id, each.step_id, "messages")]):
            return Sent(recorded.decode())
    return None


async def _rebuilt(ctx: RequestContext, run: Run, step: Step) -> Sent | None:
    request = ReadModelRequestRequest(run_id=run.run_id, call_id=step.call_id)
    parts = [response async for response in ctx.client.runtime.ReadModelRequest(request)]
    return Sent("".join(part.json for part in parts), parts[0].digest, parts[0].exact) if parts else None


ROUTES = [
    page("/runs/{run}/steps/{step}/input", sent),
    page("/runs/{run}/steps/{step}/input/download", whole_download),
    page("/runs/{run}/steps/{step}/input/pieces/{piece}", piece_part),
    page("/runs/{run}/steps/{step}/input/pieces/{piece}/download", piece_download),
]
