"""A Responses request, and the rules by which OpenAI would refuse one."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Discriminator, Field, Tag

from wakeline_sandbox.model import token_usage
from wakeline_sandbox.model.conversation import Conversation, Event, ModelTurn, Reply, ToolUse, UserText
from wakeline_sandbox.model.errors import ApiError
from wakeline_sandbox.model.reasoning_signatures import Verifier
from wakeline_sandbox.model.wire_format import ModelRequest, Strict, ToolName

_AS_ITEMS = BeforeValidator(lambda given: [{"role": "user", "content": given}] if isinstance(given, str) else given)
_CallId = Annotated[str, Field(min_length=1, max_length=64)]


class _Part(Strict):
    type: Literal["input_text", "input_image", "input_file", "output_text", "refusal"]
    text: str = ""


class _Message(Strict):
    id: str | None = Field(None, pattern=r"^msg_")
    role: Literal["system", "developer", "user", "assistant"]
    content: str | list[_Part]
    phase: str | None = None


class _Reasoning(Strict):
    id: str | None = Field(None, pattern=r"^rs_")
    summary: list[dict[str, str]]
    encrypted_content: str | None = None


class _Call(Strict):
    id: str | None = Field(None, pattern=r"^fc_")
    call_id: _CallId
    name: ToolName
    arguments: str


class _Output(Strict):
    id: str | None = None
    call_id: _CallId
    output: str | list[_Part]


def _type_of(item: object) -> str | None:
    if isinstance(item, dict):
        return str(item.get("type", "message"))
    return None


_Item = Annotated[
    Annotated[_Message, Tag("message")]
    | Annotated[_Reasoning, Tag("reasoning")]
    | Annotated[_Call, Tag("function_call")]
    | Annotated[_Output, Tag("function_call_output")],
    Discriminator(_type_of),
]


class _Tool(Strict):
    type: str
    name: ToolName | None = None
    description: str | None = None
    parameters: dict[str, Any] | None = None


class ResponsesRequest(ModelRequest):
    input: Annotated[list[_Item], Field(min_length=1), _AS_ITEMS]
    instructions: str | None = None
    tools: list[_Tool] | None = None
    tool_choice: str | dict[str, Any] | None = None
    max_output_tokens: int | None = Field(None, ge=16)
    previous_response_id: str | None = None

    def conversation(self, seals: Verifier) -> Conversation:
        if self.previous_response_id:
            problem = "The previous response was not found, because the stand-in stores none."
            raise ApiError(problem, "previous_response_id", code="previous_response_not_found")
        if any(tool.type == "function" and not tool.name for tool in self.tools or []):
            raise ApiError("A function tool needs a 'name' of its own, not one under 'function'.", "tools")
        self._check_reasoning(seals)
        tools = [tool.name for tool in self.tools or [] if tool.name and tool.type == "function"]
        return Conversation(tools, self._events(), self.tool_choice == "none")

    def usage(self, reply: Reply) -> token_usage.Usage:
        prompt = [(False, len(self.instructions or "")), *((False, tool.size()) for tool in self.tools or [])]
        prompt += [(_is_the_models(item), item.size()) for item in self.input]
        return token_usage.simulate(prompt, reply, caches=True, bills_writes=False)

    def _events(self) -> list[Event]:
        events: list[Event] = []
        unanswered: dict[str, _Call] = {}
        called: set[str] = set()
        for index, item in enumerate(self.input):
            param = f"input[{index}]"
            if _is_the_models(item) and events[-1:] != [ModelTurn()]:
                events.append(ModelTurn())
            if isinstance(item, _Call):
                if item.call_id in called:
                    raise ApiError(f"Two function calls have the call_id {item.call_id}.", param)
                called.add(item.call_id)
                unanswered[item.call_id] = item
            elif isinstance(item, _Output):
                if not (call := unanswered.pop(item.call_id, None)):
                    raise ApiError(f"No tool call found for function call output with call_id {item.call_id}.", param)
                events.append(ToolUse(call.name, call.arguments, _text(item.output, param, is_the_models=False)))
            elif isinstance(item, _Message):
                text = _text(item.content, param, is_the_models=item.role == "assistant")
                if item.role == "user":
                    events.append(UserText(text))
        if unanswered:
            raise ApiError(f"No tool output found for function call {next(iter(unanswered))}.", "input")
        return events

    def _check_reasoning(self, seals: Verifier) -> None:
        items, seen = self.input, set()
        for index, item in enumerate(items):
            param = f"input[{index}]"
            sealed = item.encrypted_content if isinstance(item, _Reasoning) else None
            if sealed and not seals.accepts_encrypted_content(sealed, self.model, item.id):
                problem = f"The encrypted content for item {item.id or param} could not be verified."
                raise ApiError(problem, param, code="invalid_encrypted_content")
            if item.id is None:
                continue
            if item.id in seen:
                raise ApiError(f"Duplicate item found with id {item.id}.", param)
            seen.add(item.id)
            if (reasoning := seals.reasoning_of(item.id)) and reasoning not in seen:
                raise ApiError(f"Item {item.id} was provided without its required reasoning item {reasoning}.", param)
            if not isinstance(item, _Reasoning):
                continue
            if not item.encrypted_content:
                raise ApiError(f"Item {item.id} was not found. Items are not stored.", param, status=404)
            if not any(following.id and _is_the_models(following) for following in items[index + 1 : index + 2]):
                raise ApiError(f"Reasoning {item.id} was provided without its required following item.", param)


def _is_the_models(item: _Item) -> bool:
    return isinstance(item, _Reasoning | _Call) or (isinstance(item, _Message) and item.role == "assistant")


def _text(content: str | list[_Part], param: str, *, is_the_models: bool) -> str:
    if isinstance(content, str):
        return content
    if any(part.type.startswith("input_") == is_the_models for part in content):
        raise ApiError("An assistant's parts, and only those, are 'output_text' or 'refusal'.", param)
    return "\n".join(part.text for part in content if part.text)
