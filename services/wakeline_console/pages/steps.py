"""One step of a run, beside the run's waterfall."""

import asyncio
import itertools
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import Any, cast

from starlette.responses import Response

import wakeline
from wakeline.history.v1 import entry_pb2
from wakeline.history.v1.entry_pb2 import Entry
from wakeline.history.v1.service_pb2 import ListEntriesRequest
from wakeline.trajectory.v1 import service_pb2 as pb
from wakeline.trajectory.v1.run_pb2 import STEP_KIND_MODEL_CALL, STEP_KIND_TOOL_CALL, Run, Step
from wakeline_console.pages.runs import calls_of, named_run, steps_of
from wakeline_console.views import excerpts
from wakeline_console.views import links
from wakeline_console.views.conversation import Conversation
from wakeline_console.web.downloads import DOWNLOAD_SECONDS, download
from wakeline_console.web.errors import Missing
from wakeline_console.web.routing import page
from wakeline_console.web.request_context import Visit

PARTS = {
    "input": pb.STEP_PART_INPUT,
    "output": pb.STEP_PART_OUTPUT,
    "messages": pb.STEP_PART_MESSAGES,
    "reply": pb.STEP_PART_REPLY,
    "span": pb.STEP_PART_SPAN,
}
_ANSWERS = (entry_pb2.ENTRY_KIND_THINKING, entry_pb2.ENTRY_KIND_ASSISTANT, entry_pb2.ENTRY_KIND_TOOL_CALL)
_RELATIVES_SHOWN = 50
# An agent submits its review at the end of its run.
_STEPS_SEARCHED = 500
_SUBMIT_REVIEW = ("submit_review", "SubmitReview")


async def details(visit: Visit) -> Response:
    run, step = await named_step(visit)
    is_model_call = step.kind == STEP_KIND_MODEL_CALL
    calls, relatives, given, got, answer = await asyncio.gather(
        calls_of(visit, run, {step.call_id} if is_model_call else set()),
        relatives_of(visit, run, step),
        _text(visit, run, step, "input"),
        _text(visit, run, step, "output"),
        visit.optional("the model's thinking", _answer_in_session(visit, run, step)),
    )
    reply = None
    if run.traced and is_model_call and not run.erased:
        recorded = await excerpts.beginning(chunks(visit, run.run_id, step.step_id, "reply"))
        reply = Conversation.parse(recorded.decode()) if len(recorded) < excerpts.PART_BYTES else None
    shown = {"call": calls.get(step.call_id), "relatives": relatives, "given": given, "got": got}
    return await show_step(visit, "step.html", run, step, **shown, answer=answer, reply=reply)


async def text_part(visit: Visit) -> Response:
    run, step = await named_step(visit)
    name, offset = visit.id("text"), visit.number("offset")
    if name not in ("input", "output"):
        raise Missing("A step has no such text.")
    return await visit.show("clip.html", clip=await _clip(visit, run, step, name, offset))


async def text_download(visit: Visit) -> Response:
    name = visit.id("text")
    if name not in PARTS:
        raise Missing("A step has no such text.")
    return await download(
        chunks(visit, visit.id("run"), visit.id("step"), name, seconds=DOWNLOAD_SECONDS), f"{name}.txt"
    )


async def cause(visit: Visit) -> Response:
    """Leads from a finding to the model call that submitted it."""
    run_id = visit.id("run")
    try:
        submission = await _submission(visit, run_id)
    except wakeline.NotFound:
        raise Missing("No such run. An outside agent's run is here only if that agent records it.") from None
    if submission is None:
        return visit.go_to(links.to("runs", run_id, untraced="1"))
    relatives = await relatives_of(visit, Run(run_id=run_id), submission)
    step = next((each for each in relatives if each.kind == STEP_KIND_MODEL_CALL), submission)
    return visit.go_to(links.to("runs", run_id, "steps", step.step_id, finding=visit.query("finding")))


async def named_step(visit: Visit) -> tuple[Run, Step]:
    request = pb.GetStepRequest(run_id=visit.id("run"), step_id=visit.id("step"))
    return await named_run(visit), (await visit.client.trajectory.GetStep(request)).step


async def show_step(visit: Visit, template: str, run: Run, step: Step, **values: object) -> Response:
    steps = None if visit.part else await steps_of(visit, run)
    return await visit.show(template, run=run, step=step, steps=steps, **values)


async def relatives_of(visit: Visit, run: Run, step: Step) -> list[Step]:
    """The other steps of its model call: the call itself, and the tools that it asked for."""
    if not step.call_id:
        return []
    request = pb.ListStepsRequest(run_id=run.run_id, call_id=step.call_id, page_size=_RELATIVES_SHOWN)
    return [each for each in (await visit.client.trajectory.ListSteps(request)).steps if each.step_id != step.step_id]


async def chunks(
    visit: Visit, run_id: str, step_id: str, name: str, offset: int = 0, seconds: float | None = None
) -> AsyncGenerator[bytes]:
    request = pb.ReadStepRequest(run_id=run_id, step_id=step_id, part=PARTS[name], offset=offset)
    stream = cast("AsyncGenerator[Any]", visit.client.trajectory.ReadStep(request, timeout=seconds))
    async with aclosing(stream):
        async for response in stream:
            yield response.data


async def _text(visit: Visit, run: Run, step: Step, name: str) -> Entry | excerpts.Clip | None:
    """The session's entry where there is one, because that is whole, and has what a tool did."""
    text = getattr(step, name)
    if text.entry_id and run.session_id and not run.erased:
        found = await visit.optional(f"the whole {name}", _entries_from(visit, run, text.entry_id, 1))
        if found:
            return found[0]
    return await _clip(visit, run, step, name, 0) if text.text else None


async def _clip(visit: Visit, run: Run, step: Step, name: str, offset: int) -> excerpts.Clip:
    text = getattr(step, name)
    data = text.text.encode()
    if offset or len(data) < text.size_bytes:
        data = await excerpts.beginning(chunks(visit, run.run_id, step.step_id, name, offset))
    address = links.to("runs", run.run_id, "steps", step.step_id, "texts", name)
    return excerpts.cut(data, address, text.size_bytes, offset, shown_as=_format_of(step, name))


def _format_of(step: Step, name: str) -> excerpts.Format:
    if step.kind == STEP_KIND_TOOL_CALL or getattr(step, name).text.startswith(("{", '["', "[{")):
        return "data"
    return "markdown" if step.kind == STEP_KIND_MODEL_CALL and name == "output" else "text"


async def _answer_in_session(visit: Visit, run: Run, step: Step) -> list[Entry]:
    """A model's answer follows the last entry that it was sent."""
    if step.failed or run.erased or not (step.messages.entry_id and run.session_id):
        return []
    following = (await _entries_from(visit, run, step.messages.entry_id, _RELATIVES_SHOWN))[1:]
    return list(itertools.takewhile(lambda entry: entry.kind in _ANSWERS, following))


async def _entries_from(visit: Visit, run: Run, entry_id: str, count: int) -> Sequence[Entry]:
    request = ListEntriesRequest(session_id=run.session_id, start_entry_id=entry_id, page_size=count)
    return (await visit.client.history.ListEntries(request)).entries


async def _submission(visit: Visit, run_id: str) -> Step | None:
    request, searched = pb.ListStepsRequest(run_id=run_id, newest_first=True, page_size=50), 0
    while searched < _STEPS_SEARCHED:
        listed = await visit.client.trajectory.ListSteps(request)
        for step in listed.steps:
            if step.kind == STEP_KIND_TOOL_CALL and step.name.endswith(_SUBMIT_REVIEW) and not step.failed:
                return step
        if not listed.next_page_token:
            break
        request.page_token, searched = listed.next_page_token, searched + len(listed.steps)
    return None


ROUTES = [
    page("/runs/{run}/cause", cause),
    page("/runs/{run}/steps/{step}", details),
    page("/runs/{run}/steps/{step}/texts/{text}", text_part),
    page("/runs/{run}/steps/{step}/texts/{text}/download", text_download),
]
