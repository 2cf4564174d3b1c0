"""Agents at work: their output as it comes, and what a person can tell them."""

import asyncio
from collections.abc import AsyncGenerator

from starlette.responses import Response

import wakeline
from wakeline.history.v1.service_pb2 import ForkSessionRequest
from wakeline.runtime.v1 import service_pb2 as pb
from wakeline.runtime.v1.execution_pb2 import Execution, ExecutionEvent, ExecutionStatus
from wakeline_console.views import formats, links
from wakeline_console.views.streaming import Speech
from wakeline_console.web.downloads import download
from wakeline_console.web.live_updates import STREAM_SECONDS, Change, LiveResponse
from wakeline_console.web.routing import action, page
from wakeline_console.web.request_context import Visit

_EXECUTIONS_AT_ONCE = 50
# The session has what came before.
_EVENTS_REPLAYED = 2000
# `Stop` answers once the agent has ended, which it is made to within its grace period.
_STOP_SECONDS = 40
_CHANGE_CONTROLS = ("status_changed", "mcp_mode_changed", "input_queued")


async def listing(visit: Visit) -> Response:
    request = pb.ListExecutionsRequest(
        page_size=_EXECUTIONS_AT_ONCE,
        page_token=visit.query("page"),
        status=visit.choice("status", ExecutionStatus),
        profile=visit.query("profile"),
        owner=visit.query("user"),
        session_id=visit.query("session"),
        task_id=visit.query("task"),
    )
    listed = await visit.client.runtime.ListExecutions(request)
    return await visit.show("executions.html", listed=listed, statuses=formats.words(ExecutionStatus))


async def launch_form(visit: Visit) -> Response:
    offered = await visit.client.runtime.ListProfiles(pb.ListProfilesRequest())
    return await visit.show("launch.html", profiles=offered.profiles)


async def launch(visit: Visit) -> Response:
    request = pb.LaunchRequest(
        execution_id=visit.field("execution_id"), profile=visit.field("profile"), prompt=visit.field("prompt")
    )
    return visit.go_to(links.to("executions", (await visit.client.runtime.Launch(request)).execution_id))


async def details(visit: Visit) -> Response:
    found, modes = await _controls(visit)
    after = max(found.execution.last_sequence - _EVENTS_REPLAYED, 0)
    return await visit.show(
        "execution.html", execution=found.execution, of_another_user=found.of_another_user, modes=modes, after=after
    )


async def live(visit: Visit) -> Response:
    request = pb.SubscribeEventsRequest(execution_id=visit.id("execution"), after_sequence=visit.number("after"))

    async def controls() -> tuple[Change, int]:
        found, modes = await _controls(visit)
        html = await visit.render(
            "live_controls.html", execution=found.execution, of_another_user=found.of_another_user, modes=modes
        )
        return Change("put", html), found.execution.last_sequence

    async def drawn(event: ExecutionEvent, **values: object) -> str:
        return await visit.render("live_event.html", event=event, execution_id=request.execution_id, **values)

    async def changes() -> AsyncGenerator[Change]:
        change, shown_up_to = await controls()
        yield change
        speech: Speech | None = None
        async for response in visit.client.runtime.SubscribeEvents(request, timeout=STREAM_SECONDS):
            event = response.event
            if speech and not speech.goes_on_in(event):
                # Until now a lost connection began this text again, so that it is always formatted whole.
                yield Change("put", await drawn(speech.first, whole=speech.text), resume=str(event.sequence - 1))
                speech = None
            if event.HasField("text_streamed"):
                if speech is None:
                    speech = Speech(event)
                    yield Change("put", await drawn(event, whole=None))
                yield Change("append_text", speech.add(event), target=f"event-{speech.first.sequence}-text")
            elif event.HasField("text_withdrawn"):
                yield Change("withdraw", target=formats.anchor(event.text_withdrawn.message_id))
            else:
                yield Change("put", await drawn(event), resume=str(event.sequence))
            if event.WhichOneof("event") in _CHANGE_CONTROLS and event.sequence > shown_up_to:
                change, shown_up_to = await controls()
                yield change
        yield Change("end")

    return LiveResponse(visit.site, changes())


async def prompt(visit: Visit) -> Response:
    """A prompt for another user's execution goes to the visitor's own fork, unless they choose otherwise."""
    found, input_id = await _named(visit), visit.field("input_id")
    execution = found.execution
    if found.of_another_user and not visit.field("for_owner"):
        fork = ForkSessionRequest(session_id=input_id, source_session_id=execution.session_id, owned_by_caller=True)
        await visit.client.history.ForkSession(fork)
        return await _launch_like(visit, execution, fork.session_id)
    try:
        await visit.client.runtime.Resume(
            pb.ResumeRequest(execution_id=execution.execution_id, input_id=input_id, prompt=visit.field("prompt"))
        )
    except wakeline.FailedPrecondition:
        ended = (await _named(visit)).execution
        if not ended.HasField("end_time"):
            raise
        return await _launch_like(visit, ended, ended.session_id)
    return _back(visit)


async def _launch_like(visit: Visit, earlier: Execution, session_id: str) -> Response:
    """Sends the form's prompt to a new execution, which gets no more tools than the earlier one had."""
    request = pb.LaunchRequest(
        execution_id=visit.field("input_id"),
        session_id=session_id,
        profile=earlier.profile,
        executor=earlier.executor,
        mcp_mode=earlier.mcp_mode,
        metadata=earlier.metadata,
        prompt=visit.field("prompt"),
    )
    await visit.client.runtime.Launch(request)
    return visit.go_to(links.to("executions", request.execution_id))


async def prompt_download(visit: Visit) -> Response:
    text = await visit.client.prompt(visit.id("execution"), visit.id("run"))
    return await download(text.encode(), "prompt.txt")


async def stop(visit: Visit) -> Response:
    request = pb.StopRequest(execution_id=visit.id("execution"), reason="It was stopped from the console.")
    await visit.client.runtime.Stop(request, timeout=_STOP_SECONDS)
    return _back(visit)


async def set_mode(visit: Visit) -> Response:
    request = pb.SetMcpModeRequest(execution_id=visit.id("execution"), mcp_mode=visit.field("mode"))
    await visit.client.runtime.SetMcpMode(request)
    return _back(visit)


async def answer(visit: Visit) -> Response:
    request = pb.AnswerPermissionRequest(
        execution_id=visit.id("execution"),
        permission_id=visit.field("permission"),
        allow=visit.field("answer") == "allow",
    )
    await visit.client.runtime.AnswerPermission(request)
    return _back(visit)


async def _named(visit: Visit) -> pb.GetExecutionResponse:
    return await visit.client.runtime.GetExecution(pb.GetExecutionRequest(execution_id=visit.id("execution")))


async def _controls(visit: Visit) -> tuple[pb.GetExecutionResponse, list[str]]:
    """With the modes that it can be switched to."""
    offering = visit.client.runtime.ListProfiles(pb.ListProfilesRequest())
    found, offered = await asyncio.gather(_named(visit), offering)
    return found, [
        mode.name for each in offered.profiles if each.name == found.execution.profile for mode in each.mcp_modes
    ]


def _back(visit: Visit) -> Response:
    return visit.go_to(links.to("executions", visit.id("execution")))


ROUTES = [
    page("/executions", listing),
    page("/launch", launch_form),
    action("/launch", launch),
    page("/executions/{execution}", details),
    page("/executions/{execution}/live", live),
    action("/executions/{execution}/prompt", prompt),
    page("/executions/{execution}/turns/{run}/prompt", prompt_download),
    action("/executions/{execution}/stop", stop),
    action("/executions/{execution}/mode", set_mode),
    action("/executions/{execution}/permission", answer),
]
