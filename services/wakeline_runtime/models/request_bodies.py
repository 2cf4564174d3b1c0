"""Builds a model request's JSON body from a rendered session and the call's options.

The body must depend on nothing else, because past requests are rebuilt with this code and checked against a digest.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from wakeline.history.v1 import rendering_pb2
from wakeline.history.v1.rendering_pb2 import ContextFormat
from wakeline_runtime.config.agents_schema import Api
from wakeline_runtime.models.call_types import RequestOptions, Workaround
from wakeline_runtime.models.dialects import PLACEHOLDER_SIGNATURE
from wakeline_runtime.tools.interface import ToolSpec

CONTEXT_FORMATS: Mapping[Api, ContextFormat.ValueType] = {
    "chat_completions": rendering_pb2.CONTEXT_FORMAT_CHAT_COMPLETIONS,
    "responses": rendering_pb2.CONTEXT_FORMAT_RESPONSES,
    "anthropic_messages": rendering_pb2.CONTEXT_FORMAT_ANTHROPIC_MESSAGES,
}
# The default output limit for Anthropic Messages, which requires one.
_ANTHROPIC_MAX_OUTPUT_TOKENS = 16_384

_Json = dict[str, Any]


def request_body(context: Mapping[str, Any], options: RequestOptions) -> _Json:
    """Returns the request body for the chosen API. It shares objects with `context` but does not modify them."""
    return {"model": options.model, "stream": True, **_WRITERS[options.api](context, options)}


def _chat_completions(context: Mapping[str, Any], options: RequestOptions) -> _Json:
    workarounds = options.workarounds
    body: _Json = {"messages": [*context["messages"]]}
    if Workaround.EMPTY_REASONING_CONTENT in workarounds or Workaround.PLACEHOLDER_SIGNATURES in workarounds:
        body["messages"] = [_with_required_fields(message, workarounds) for message in body["messages"]]
    if options.closing_question:
        body["messages"].append({"role": "user", "content": options.closing_question})
    if Workaround.ASSISTANT_AFTER_TOOL in workarounds:
        body["messages"] = list(_with_assistant_after_tools(body["messages"]))
    tools = [{"type": "function", "function": _function(tool)} for tool in options.tools]
    limit = "max_tokens" if Workaround.MAX_TOKENS_FIELD in workarounds else "max_completion_tokens"
    return _with_optional(
        body,
        stream_options=Workaround.NO_STREAM_OPTIONS not in workarounds and {"include_usage": True},
        tools=tools,
        tool_choice=_forbids_calls(options) and "none",
        reasoning_effort="none" if Workaround.REASONING_OFF in workarounds else options.effort,
        **{limit: options.max_output_tokens},
    )


def _with_required_fields(message: _Json, workarounds: Sequence[Workaround]) -> _Json:
    """Adds the fields that Gemini and DeepSeek require on tool calls, even on calls made by another model."""
    if not message.get("tool_calls"):
        return message
    if Workaround.EMPTY_REASONING_CONTENT in workarounds:
        message = message | {"reasoning_content": message.get("reasoning_content", "")}
    if Workaround.PLACEHOLDER_SIGNATURES in workarounds:
        first, *others = message["tool_calls"]
        signed = first | {"extra_content": first.get("extra_content", PLACEHOLDER_SIGNATURE)}
        message = message | {"tool_calls": [signed, *others]}
    return message


def _with_assistant_after_tools(messages: Sequence[_Json]) -> Iterator[_Json]:
    """Inserts an assistant message between a tool result and a user message, which Mistral requires."""
    for index, message in enumerate(messages):
        if message["role"] == "user" and index and messages[index - 1]["role"] == "tool":
            yield {"role": "assistant", "content": "OK."}
        yield message


def _responses(context: Mapping[str, Any], options: RequestOptions) -> _Json:
    body: _Json = {"input": [*context["input"]], "store": False}
    summary = {} if Workaround.NO_REASONING_SUMMARY in options.workarounds else {"summary": "auto"}
    if options.closing_question:
        body["input"].append({"type": "message", "role": "user", "content": options.closing_question})
    # A strict tool has no optional parameters, and this API makes a tool strict unless it is told otherwise.
    tools = [{"type": "function", **_function(tool), "strict": False} for tool in options.tools]
    return _with_optional(
        body,
        # The session is the only record of the conversation, so reasoning has to come back in a form that it can keep.
        include=Workaround.NO_ENCRYPTED_REASONING not in options.workarounds and ["reasoning.encrypted_content"],
        tools=tools,
        tool_choice=_forbids_calls(options) and "none",
        reasoning=options.effort and {"effort": options.effort, **summary},
        max_output_tokens=options.max_output_tokens,
    )


def _anthropic_messages(context: Mapping[str, Any], options: RequestOptions) -> _Json:
    messages = [*context["messages"]]
    # The last cache breakpoint writes the cache. The previous one reads what the last call wrote, which the provider
    # would otherwise miss after many tool calls, because it looks back only 20 blocks.
    for index in [index for index, message in enumerate(messages) if message["role"] == "user"][-2:]:
        messages[index] = {**messages[index], "content": _with_cache_breakpoint(messages[index]["content"])}
    if options.shares_first_block:
        first, *others = messages[0]["content"]
        messages[0] = {**messages[0], "content": [*_with_cache_breakpoint([first]), *others]}
    if options.closing_question:
        messages[-1]["content"].append({"type": "text", "text": options.closing_question})
    tools = [
        {"name": tool.name, "description": tool.description, "input_schema": dict(tool.parameters)}
        for tool in options.tools
    ]
    return _with_optional(
        {"messages": messages, "max_tokens": options.max_output_tokens or _ANTHROPIC_MAX_OUTPUT_TOKENS},
        # Tools and instructions begin every execution of a profile, so they are cached by themselves.
        system=_with_cache_breakpoint(context.get("system", ())),
        tools=tools,
        tool_choice=_forbids_calls(options) and {"type": "none"},
        thinking=options.effort and {"type": "adaptive", "display": "summarized"},
        output_config=options.effort and {"effort": options.effort},
    )


def _forbids_calls(options: RequestOptions) -> bool:
    return bool(options.tools and options.closing_question and options.forbids_calls)


def _function(tool: ToolSpec) -> _Json:
    return {"name": tool.name, "description": tool.description, "parameters": dict(tool.parameters)}


def _with_cache_breakpoint(blocks: Sequence[_Json]) -> list[_Json]:
    return [*blocks[:-1], *({**last, "cache_control": {"type": "ephemeral"}} for last in blocks[-1:])]


def _with_optional(body: _Json, **optional: object) -> _Json:
    """Adds the optional fields that are not empty. Providers reject null or [] where a field may be omitted."""
    return body | {name: value for name, value in optional.items() if value}


_WRITERS: Mapping[Api, Callable[[Mapping[str, Any], RequestOptions], _Json]] = {
    "chat_completions": _chat_completions,
    "responses": _responses,
    "anthropic_messages": _anthropic_messages,
}
