"""A Chat Completions request, and the rules by which a provider would refuse one."""

from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from wakeline_sandbox.model.chat_errors import InvalidRequest
from wakeline_sandbox.model.conversation import MODEL_NAME, Conversation, ToolUse

MAX_CALL_ID_CHARACTERS = 40
MAX_CONTENT_CHARACTERS = 10_485_760


class _Strict(BaseModel):
    model_config = ConfigDict(strict=True)


class _Part(_Strict):
    type: Literal["text", "refusal", "image_url", "input_audio", "file"]
    text: str = ""


class _Invocation(_Strict):
    name: str
    arguments: str


class _Call(_Strict):
    id: str = Field(min_length=1, max_length=MAX_CALL_ID_CHARACTERS)
    type: Literal["function"]
    function: _Invocation


class Message(_Strict):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[_Part] | None = None
    tool_calls: list[_Call] | None = Field(default=None, min_length=1)
    tool_call_id: str | None = None

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "".join(part.text for part in self.content)
        return self.content or ""


class _Function(_Strict):
    name: str = Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")
    description: str | None = None
    parameters: dict[str, Any] | None = None


class _Tool(_Strict):
    type: Literal["function"]
    function: _Function


class _StreamOptions(_Strict):
    include_usage: bool | None = None


class ChatRequest(_Strict):
    model: str
    messages: list[Message] = Field(min_length=1)
    tools: list[_Tool] | None = None
    tool_choice: str | dict[str, Any] | None = None
    stream: bool | None = None
    stream_options: _StreamOptions | None = None

    @classmethod
    def parse(cls, body: bytes) -> Self:
        try:
            request = cls.model_validate_json(body)
        except ValidationError as invalid:
            error = invalid.errors()[0]
            param = "".join(f"[{at}]" if isinstance(at, int) else f".{at}" for at in error["loc"]).lstrip(".")
            raise InvalidRequest(f"Invalid '{param or 'body'}': {error['msg']}.", param or None) from None
        if request.model != MODEL_NAME:
            message = f"The model {request.model!r} does not exist. The sandbox has only {MODEL_NAME!r}."
            raise InvalidRequest(message, "model", status=404, code="model_not_found")
        if request.stream_options and not request.stream:
            raise InvalidRequest("'stream_options' is only allowed when 'stream' is true.", "stream_options")
        for index, each in enumerate(request.messages):
            _check_content(each, f"messages[{index}].content")
        return request

    def conversation(self) -> Conversation:
        """Pairs each call with its result. Raises `InvalidRequest` if they do not pair."""
        uses: list[ToolUse] = []
        unanswered: dict[str | None, _Invocation] = {}
        for index, message in enumerate(self.messages):
            param = f"messages[{index}]"
            if message.role == "tool":
                call = unanswered.pop(message.tool_call_id, None)
                if call is None:
                    raise InvalidRequest(
                        "A message with role 'tool' must answer a preceding message's 'tool_calls'.", param
                    )
                uses.append(ToolUse(call.name, call.arguments, message.text))
                continue
            _check_answered(unanswered, param)
            calls = message.tool_calls or []
            unanswered = {call.id: call.function for call in calls}
            if len(unanswered) < len(calls) or (calls and message.role != "assistant"):
                raise InvalidRequest("'tool_calls' must be an assistant's, and have distinct ids.", param)
        _check_answered(unanswered, "messages")
        offered = [] if self.tool_choice == "none" else self.tools or []
        turns = sum(message.role == "assistant" for message in self.messages)
        prompt = next((message.text for message in self.messages if message.role == "user"), "")
        return Conversation([tool.function.name for tool in offered], uses, turns, prompt)


def _check_content(message: Message, param: str) -> None:
    if message.content is None and not message.tool_calls:
        raise InvalidRequest(f"Invalid '{param}': expected a string, got null.", param)
    if len(message.text) > MAX_CONTENT_CHARACTERS:
        problem = f"Invalid '{param}': longer than {MAX_CONTENT_CHARACTERS} characters."
        raise InvalidRequest(problem, param, code="string_above_max_length")
    parts = message.content if isinstance(message.content, list) else []
    if message.role != "user" and any(part.type not in ("text", "refusal") for part in parts):
        raise InvalidRequest(f"Invalid '{param}': images, audio and files go only in user messages.", param)


def _check_answered(unanswered: dict[str | None, _Invocation], param: str) -> None:
    if unanswered:
        raise InvalidRequest(
            "An assistant message with 'tool_calls' must be followed by a tool message for each id."
            f" These have none: {', '.join(map(str, unanswered))}.",
            param,
        )
