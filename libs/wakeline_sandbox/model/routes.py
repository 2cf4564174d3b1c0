"""Serves the reviewer in each wire format, whole or streamed."""

import asyncio
from dataclasses import asdict, replace

from starlette.datastructures import State
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from wakeline_sandbox.control_api import Bill
from wakeline_sandbox.model import reviewer
from wakeline_sandbox.model.apis import APIS, Api
from wakeline_sandbox.model.conversation import MODEL_NAME
from wakeline_sandbox.model.errors import ApiError
from wakeline_sandbox.model.reasoning_signatures import Verifier

_BILLED_PROMPT_CHARACTERS = 1000
_THINKING = "[stand-in model] It does not think. This is here so that a client has reasoning to hand back."


async def _create(request: Request) -> Response:
    # Parsing megabytes and running ruff would hold up every other caller.
    return await asyncio.to_thread(_respond, APIS[request.url.path], await request.body(), request.state)


def _respond(api: Api, body: bytes, state: State) -> Response:
    try:
        request = api.request.parse(body)
        if request.model != MODEL_NAME:
            problem = f"The model {request.model!r} does not exist. The sandbox has only {MODEL_NAME!r}."
            raise ApiError(problem, "model", status=404, code="model_not_found")
        conversation = request.conversation(Verifier())
    except ApiError as error:
        return JSONResponse(api.error_body(error), error.status)
    reply = replace(reviewer.reply_to(conversation), thinking=_THINKING if api.seals_thinking else "")
    usage = request.usage(reply)
    state.bill = Bill("".join(conversation.user_texts[-1:])[:_BILLED_PROMPT_CHARACTERS], **asdict(usage))
    answer = api.answer(request, reply, usage)
    if request.stream:
        return Response("".join(answer.events()), media_type="text/event-stream")
    return JSONResponse(answer.whole())


ROUTES = [Route(path, _create, methods=["POST"]) for path in APIS]
