"""The pages that list, launch, watch, prompt and stop executions."""

import asyncio
from collections.abc import AsyncGenerator
from typing import NamedTuple

from starlette.responses import Response

import wakeline
from wakeline._ids_and_utf8 import is_id
from wakeline.history.v1.service_pb2 import ForkSessionRequest
from wakeline.runtime.v1 import service_pb2 as pb
from wakeline.runtime.v1.execution_pb2 import Execution, ExecutionEvent, ExecutionStatus
from wakeline_console.pages.fork_and_launch import fork_and_launch
from wakeline_console.views import formats, links
from wakeline_console.web.errors import BadRequest
from wakeline_console.web.file_responses import download
from wakeline_console.web.live_updates import STREAM_SECONDS, LiveResponse, PageUpdate
from wakeline_console.web.request_context import RequestContext
from wakeline_console.web.routing import action, page

# A longer streamed text continues as a new block, so that an open page holds little memory here.
_MAX_CHARACTERS = 2**17


class StreamedText:
    """Consecutive streamed pieces of one reply, which are either all thinking or all answer."""

    def __init__(self, first: ExecutionEvent) -> None:
        self.first = first
        self.text = ""

    def is_continued_by(self, event: ExecutionEvent) -> bool:
        ours, theirs = self.first.text_streamed, event.text_streamed
        is_same = (theirs.message_id, theirs.thinking) == (ours.message_id, ours.thinking)
        return event.HasField("text_streamed") and is_same and len(self.text) < _MAX_CHARACTERS

    def add(self, event: ExecutionEvent) -> str:
        """Appends the event's text, and returns that piece as it is displayed."""
        self.text += event.text_streamed.text
        return formats.visible(event.text_streamed.text.removesuffix("\r"))


class Controls(NamedTuple):
    """What the parts of an execution's page that change with its status are rendered from."""

    execution: Execution
    of_another_user: bool
    successor_id: str
    # The modes that it can be switched to.
    modes: list[str]
    # The metadata by which its runs can be listed.
    labels: dict[str, str]


_EXECUTIONS_AT_ONCE = 50
# A page replays this many of the latest events. The session has the earlier conversation.
_EVENTS_REPLAYED = 2000
# `Stop` returns once the agent has ended, which is forced after its grace period.
_STOP_SECONDS = 40
# A browser gives the focus to the field that a fragment names.
_AT_THE_PROMPT = "#prompt"
_CHANGE_CONTROLS = ("status_changed", "mcp_mode_changed", "input_queued")


async def listing(ctx: RequestContext) -> Response:
    request = pb.ListExecutionsRequest(
        page_size=_EXECUTIONS_AT_ONCE,
        page_token=ctx.query("page"),
        status=ctx.choice("status", ExecutionStatus),
        profile=ctx.query("profile"),
        owner=ctx.query("user"),
        session_id=ctx.query("session"),
        task_id=ctx.query("task"),
    )
    listed = await ctx.client.runtime.ListExecutions(request)
    return await ctx.render_page("executions.html", listed=listed, statuses=formats.words(ExecutionStatus))


async def launch_form(ctx: RequestContext) -> Response:
    offered = await ctx.client.runtime.ListProfiles(pb.ListProfilesRequest())
    return await ctx.render_page("launch.html", profiles=offered.profiles)


async def launch(ctx: RequestContext) -> Response:
    request = pb.LaunchRequest(
        execution_id=ctx.form_field("execution_id"), profile=ctx.form_field("profile"), prompt=_typed_prompt(ctx)
    )
    await ctx.client.runtime.Launch(request)
    return ctx.redirect(links.to("executions", request.execution_id) + _AT_THE_PROMPT)


async def details(ctx: RequestContext) -> Response:
    controls = await _load_controls(ctx)
    after = max(controls.execution.last_sequence - _EVENTS_REPLAYED, 0)
    return await ctx.render_page("execution.html", after=after, **controls._asdict())


async def live(ctx: RequestContext) -> Response:
    request = pb.SubscribeEventsRequest(execution_id=ctx.path_id("execution"), after_sequence=ctx.number("after"))

    async def controls() -> tuple[PageUpdate, int]:
        found = await _load_controls(ctx)
        html = await ctx.render("live_controls.html", **found._asdict())
        return PageUpdate("put", html), found.execution.last_sequence

    async def render_event(event: ExecutionEvent, **values: object) -> str:
        return await ctx.render("live_event.html", event=event, execution_id=request.execution_id, **values)

    async def changes() -> AsyncGenerator[PageUpdate]:
        change, shown_up_to = await controls()
        yield change
        streamed: StreamedText | None = None
        async for response in ctx.client.runtime.SubscribeEvents(request, timeout=STREAM_SECONDS):
            event = response.event
            if streamed and not streamed.is_continued_by(event):
                # A client resumes only between two texts, so that each text is formatted as a whole.
                yield PageUpdate(
                    "put", await render_event(streamed.first, whole=streamed.text), resume=str(event.sequence - 1)
                )
                streamed = None
            if event.HasField("text_streamed"):
                if streamed is None:
                    streamed = StreamedText(event)
                    yield PageUpdate("put", await render_event(event, whole=None))
                yield PageUpdate("append_text", streamed.add(event), target=f"event-{streamed.first.sequence}-text")
            elif event.HasField("text_withdrawn"):
                yield PageUpdate("withdraw", target=formats.anchor(event.text_withdrawn.message_id))
            else:
                yield PageUpdate("put", await render_event(event), resume=str(event.sequence))
            if event.WhichOneof("event") in _CHANGE_CONTROLS and event.sequence > shown_up_to:
                change, shown_up_to = await controls()
                yield change
        yield PageUpdate("end")

    return LiveResponse(ctx.state, changes())


async def prompt(ctx: RequestContext) -> Response:
    """Sends a prompt. For another user's execution it goes to the visitor's own fork, unless they choose otherwise."""
    text = "" if ctx.form_field("go_on") else _typed_prompt(ctx)
    found, input_id = await _get_execution(ctx), ctx.form_field("input_id")
    execution = found.execution
    if found.of_another_user and not ctx.form_field("for_owner"):
        fork = ForkSessionRequest(session_id=input_id, source_session_id=execution.session_id, owned_by_caller=True)
        await fork_and_launch(ctx, fork, _launch_like(execution, input_id, fork.session_id, text))
        return ctx.redirect(links.to("executions", input_id) + _AT_THE_PROMPT)
    try:
        await ctx.client.runtime.Resume(
            pb.ResumeRequest(execution_id=execution.execution_id, input_id=input_id, prompt=text)
        )
    except wakeline.FailedPrecondition:
        ended = (await _get_execution(ctx)).execution
        if not ended.HasField("end_time"):
            raise
        await ctx.client.runtime.Launch(_launch_like(ended, input_id, ended.session_id, text))
        return ctx.redirect(links.to("executions", input_id) + _AT_THE_PROMPT)
    return _redirect_to_execution(ctx)


def _typed_prompt(ctx: RequestContext) -> str:
    if not ctx.form_field("prompt").strip():
        raise BadRequest("The prompt is blank.")
    return ctx.form_field("prompt")


def _launch_like(earlier: Execution, execution_id: str, session_id: str, text: str) -> pb.LaunchRequest:
    """Returns the launch of a new execution that gets no more tools than the earlier one had."""
    return pb.LaunchRequest(
        execution_id=execution_id,
        session_id=session_id,
        profile=earlier.profile,
        executor=earlier.executor,
        mcp_mode=earlier.mcp_mode,
        metadata=earlier.metadata,
        prompt=text,
    )


async def prompt_download(ctx: RequestContext) -> Response:
    text = await ctx.client.prompt(ctx.path_id("execution"), ctx.path_id("run"))
    return await download(text.encode(), "prompt.txt")


async def stop(ctx: RequestContext) -> Response:
    request = pb.StopRequest(execution_id=ctx.path_id("execution"), reason="It was stopped from the console.")
    await ctx.client.runtime.Stop(request, timeout=_STOP_SECONDS)
    return _redirect_to_execution(ctx)


async def set_mode(ctx: RequestContext) -> Response:
    request = pb.SetMcpModeRequest(execution_id=ctx.path_id("execution"), mcp_mode=ctx.form_field("mode"))
    await ctx.client.runtime.SetMcpMode(request)
    return _redirect_to_execution(ctx)


async def answer(ctx: RequestContext) -> Response:
    request = pb.AnswerPermissionRequest(
        execution_id=ctx.path_id("execution"),
        permission_id=ctx.form_field("permission"),
        allow=ctx.form_field("answer") == "allow",
    )
    await ctx.client.runtime.AnswerPermission(request)
    return _redirect_to_execution(ctx)


async def _get_execution(ctx: RequestContext) -> pb.GetExecutionResponse:
    return await ctx.client.runtime.GetExecution(pb.GetExecutionRequest(execution_id=ctx.path_id("execution")))


async def _load_controls(ctx: RequestContext) -> Controls:
    offering = ctx.client.runtime.ListProfiles(pb.ListProfilesRequest())
    found, offered = await asyncio.gather(_get_execution(ctx), offering)
    execution = found.execution
    return Controls(
        execution,
        found.of_another_user,
        found.successor_id,
        modes=[mode.name for each in offered.profiles if each.name == execution.profile for mode in each.mcp_modes],
        labels={key: value for key, value in execution.metadata.items() if is_id(value)},
    )


def _redirect_to_execution(ctx: RequestContext) -> Response:
    return ctx.redirect(links.to("executions", ctx.path_id("execution")))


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
