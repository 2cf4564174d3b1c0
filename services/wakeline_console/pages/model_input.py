"""What a model was sent, from the best source that there is."""

import asyncio
from dataclasses import dataclass

from starlette.responses import Response

from wakeline.history.v1.service_pb2 import ListEntriesRequest
from wakeline.runtime.v1.service_pb2 import ReadModelRequestRequest
from wakeline.trajectory.v1.run_pb2 import STEP_KIND_MODEL_CALL, Run, Step
from wakeline_console.pages.sessions import ENTRIES_AT_ONCE
from wakeline_console.pages.steps import chunks, named_step, relatives_of, show_step
from wakeline_console.views import links
from wakeline_console.views.conversation import Conversation
from wakeline_console.web.downloads import download
from wakeline_console.web.errors import Missing
from wakeline_console.web.routing import page
from wakeline_console.web.request_context import Visit


@dataclass(frozen=True, slots=True)
class Sent:
    json: str
    # Set if the runtime rebuilt the request's body. Otherwise these are the messages that the step recorded.
    digest: str = ""
    is_exact: bool = False


async def sent(visit: Visit) -> Response:
    run, step = await named_step(visit)
    found = None if run.erased else await _find(visit, run, step)
    conversation = await asyncio.to_thread(Conversation.parse, found.json) if found else None
    session = None
    if not (found or run.erased) and step.messages.entry_id and run.session_id:
        request = ListEntriesRequest(
            session_id=run.session_id,
            start_entry_id=step.messages.entry_id,
            newest_first=True,
            page_size=ENTRIES_AT_ONCE,
        )
        session = await visit.optional("the session", visit.client.history.ListEntries(request))
    first = visit.number("first")
    return await show_step(
        visit, "model_input.html", run, step, sent=found, conversation=conversation, first=first, session=session
    )


async def piece_part(visit: Visit) -> Response:
    conversation, index = await _conversation(visit)
    address = links.to("runs", visit.id("run"), "steps", visit.id("step"), "input", "pieces", index)
    return await visit.show("clip.html", clip=conversation.said[index].clip(address, visit.number("offset")))


async def piece_download(visit: Visit) -> Response:
    conversation, index = await _conversation(visit)
    return await download(conversation.said[index].data, f"message-{index + 1}.txt")


async def whole_download(visit: Visit) -> Response:
    return await download((await _required(visit)).json.encode(), "model-input.json")


async def _conversation(visit: Visit) -> tuple[Conversation, int]:
    conversation = await asyncio.to_thread(Conversation.parse, (await _required(visit)).json)
    if visit.number("piece") >= len(conversation.said):
        raise Missing("The call has no such message.")
    return conversation, visit.number("piece")


async def _required(visit: Visit) -> Sent:
    found = await _find(visit, *await named_step(visit))
    if found is None:
        raise Missing("The call was recorded without its messages.")
    return found


async def _find(visit: Visit, run: Run, step: Step) -> Sent | None:
    is_the_runtimes = run.execution_id and step.call_id and not run.traced
    if is_the_runtimes and (rebuilt := await visit.optional("the exact request", _rebuilt(visit, run, step))):
        return rebuilt
    # Of several spans that describe one call, often only one has the messages.
    others = await relatives_of(visit, run, step) if run.traced else []
    for each in (step, *(other for other in others if other.kind == STEP_KIND_MODEL_CALL)):
        if recorded := b"".join([chunk async for chunk in chunks(visit, run.run_id, each.step_id, "messages")]):
            return Sent(recorded.decode())
    return None


async def _rebuilt(visit: Visit, run: Run, step: Step) -> Sent | None:
    request = ReadModelRequestRequest(run_id=run.run_id, call_id=step.call_id)
    parts = [response async for response in visit.client.runtime.ReadModelRequest(request)]
    return Sent("".join(part.json for part in parts), parts[0].digest, parts[0].exact) if parts else None


ROUTES = [
    page("/runs/{run}/steps/{step}/input", sent),
    page("/runs/{run}/steps/{step}/input/download", whole_download),
    page("/runs/{run}/steps/{step}/input/pieces/{piece}", piece_part),
    page("/runs/{run}/steps/{step}/input/pieces/{piece}/download", piece_download),
]
