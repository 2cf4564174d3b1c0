"""The wire formats that the stand-in speaks."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from wakeline_sandbox.model.answer import Answer
from wakeline_sandbox.model.anthropic_messages import MessagesRequest
from wakeline_sandbox.model.chat_answer import ChatAnswer
from wakeline_sandbox.model.conversation import Reply
from wakeline_sandbox.model.errors import ApiError
from wakeline_sandbox.model.messages_answer import MessagesAnswer
from wakeline_sandbox.model.openai_chat import ChatRequest
from wakeline_sandbox.model.openai_responses import ResponsesRequest
from wakeline_sandbox.model.responses_answer import ResponsesAnswer
from wakeline_sandbox.model.token_usage import Usage
from wakeline_sandbox.model.wire_format import ModelRequest


@dataclass(frozen=True)
class Api:
    name: str
    request: type[ModelRequest]
    answer: Callable[[Any, Reply, Usage], Answer]
    """Takes this format's own kind of request."""
    error_body: Callable[[ApiError], dict[str, object]]
    seals_thinking: bool


APIS = {
    "/v1/chat/completions": Api("chat_completions", ChatRequest, ChatAnswer, ApiError.as_openai, seals_thinking=False),
    "/v1/responses": Api("responses", ResponsesRequest, ResponsesAnswer, ApiError.as_openai, seals_thinking=True),
    "/v1/messages": Api(
        "anthropic_messages", MessagesRequest, MessagesAnswer, ApiError.as_anthropic, seals_thinking=True
    ),
}


def error_body(path: str, error: ApiError) -> dict[str, object]:
    return APIS[path].error_body(error) if path in APIS else error.as_openai()
