"""The stand-in model's HTTP endpoints, one per provider API, with streaming and non-streaming responses."""

import asyncio
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any

from starlette.datastructures import State
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from wakeline_sandbox.control_types import Bill
from wakeline_sandbox.model.anthropic_messages import MessagesAnswer, MessagesRequest
from wakeline_sandbox.model.conversation_types import MODEL_NAME, Reply
from wakeline_sandbox.model.openai_chat import ChatAnswer, ChatRequest
from wakeline_sandbox.model.openai_responses import ResponsesAnswer, ResponsesRequest
from wakeline_sandbox.model.provider_api_base import Answer, ApiError, ModelRequest
from wakeline_sandbox.model.reasoning_signatures import Verifier
from wakeline_sandbox.model.reviewer.next_step import reply_to
from wakeline_sandbox.model.reviewer.task_state import prompt_in
from wakeline_sandbox.model.token_usage import Usage

_BILLED_PROMPT_CHARACTERS = 1000
_THINKING = "[stand-in model] It does not think. This is here so that a client has reasoning to hand back."


@dataclass(frozen=True)
class Api:
    name: str
    request: type[ModelRequest]
    answer: Callable[[Any, Reply, Usage], Answer]
    """Builds the response. Its first argument is an instance of this API's `request` class."""
    error_body: Callable[[ApiError], dict[str, object]]
    signs_reasoning: bool


APIS = {
    "/v1/chat/completions": Api("chat_completions", ChatRequest, ChatAnswer, ApiError.as_openai, signs_reasoning=False),
    "/v1/responses": Api("responses", ResponsesRequest, ResponsesAnswer, ApiError.as_openai, signs_reasoning=True),
    "/v1/messages": Api(
        "anthropic_messages", MessagesRequest, MessagesAnswer, ApiError.as_anthropic, signs_reasoning=True
    ),
}


def error_body(path: str, error: ApiError) -> dict[str, object]:
    return APIS[path].error_body(error) if path in APIS else error.as_openai()


async def _create(request: Request) -> Response:
    # Use a thread, because parsing a large body and running ruff would block the event loop.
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
    reply = replace(reply_to(conversation), thinking=_THINKING if api.signs_reasoning else "")
    usage = request.usage(reply)
    prompts = [text for text in conversation.user_texts if not text.startswith("[Wakeline] ")]
    state.bill = Bill(prompt_in("".join(prompts[-1:]))[:_BILLED_PROMPT_CHARACTERS], **asdict(usage))
    answer = api.answer(request, reply, usage)
    if request.stream:
        return Response("".join(answer.events()), media_type="text/event-stream")
    return JSONResponse(answer.body())


ROUTES = [Route(path, _create, methods=["POST"]) for path in APIS]
