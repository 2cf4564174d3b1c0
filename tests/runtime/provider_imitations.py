"""Scripts that imitate real model servers' responses and rejections, as their users have reported them.

Each script takes the request, and the `Say` that a standard server would respond with.
"""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from tests.runtime.model_streams import chat, sse
from tests.support.scripted_model import Fail, Raw, Say
from wakeline_sandbox.model.conversation_types import ToolCall
from wakeline_sandbox.model.reviewer.next_step import reply_to

SIGNATURE = {"google": {"thought_signature": "c2lnbmVk"}}
MUSING = "Private musing about the author."
USAGE = {"prompt_tokens": 100, "completion_tokens": 10}


def review(request):
    """Returns the stand-in reviewer's next reply to the request."""
    reply = reply_to(request.conversation)
    return Say(reply.text, calls=[(call.name, call.arguments) for call in reply.calls])


def refusal(text, status=400, **fields):
    return Raw({"error": {"message": text, "type": "invalid_request_error", **fields}}, status)


def _calls(request, say):
    return [
        {"id": f"functions.{name}:{len(request.tool_results) + n}", "function": {"name": name, "arguments": written}}
        for n, (name, arguments) in enumerate(say.calls)
        for written in [ToolCall(name, arguments).arguments_text]
    ]


def _callers(request):
    return [message for message in request.body["messages"] if message.get("tool_calls")]


def gemini(request, say):
    signatures = [message["tool_calls"][0].get("extra_content") for message in _callers(request)]
    if not all(signatures):
        return Raw([{"error": {"code": 400, "message": "Function call is missing a thought_signature."}}], 400)
    calls = [call | ({} if n else {"extra_content": SIGNATURE}) for n, call in enumerate(_calls(request, say))]
    return Raw(sse(chat({"content": say.text, "tool_calls": calls}, usage=USAGE | {"total_tokens": 150})))


def deepseek(request, say):
    if not all("reasoning_content" in message for message in _callers(request)):
        return refusal("The `reasoning_content` in the thinking mode must be passed back to the API.")
    return replace(say, thinking=MUSING)


def openrouter(request, say):
    whole = [{"type": "reasoning.text", "index": 0, "text": MUSING, "signature": "signed"}]
    if any(message.get("reasoning_details") != whole for message in _callers(request)):
        return refusal("Provider returned error", metadata={"raw": "Expected `thinking`, but found `tool_use`."})
    pieces = [{"text": MUSING[:9]}, {"text": MUSING[9:]}, {"signature": "signed"}]
    thoughts = [
        {"reasoning": piece.get("text"), "reasoning_details": [{"type": "reasoning.text", "index": 0, **piece}]}
        for piece in pieces
    ]
    return Raw(sse(chat(*thoughts, {"content": say.text, "tool_calls": _calls(request, say)}, usage=USAGE)))


def xai(request, say):
    usage = USAGE | {"total_tokens": 150, "completion_tokens_details": {"reasoning_tokens": 40}}
    return Raw(sse(chat({"content": say.text, "tool_calls": _calls(request, say)}, usage=usage)))


def local(request, say):
    """Imitates a local server: `<think>` tags, JSON-quoted nested arguments, no `[DONE]`, a text-only first reply."""
    if len(request.user_texts) == 1:
        say = Say("It looks fine to me.")
    quoted = [
        (name, {key: json.dumps(value) if isinstance(value, dict | list) else value for key, value in given.items()})
        for name, given in say.calls
    ]
    words = [{"content": piece} for piece in ("<thi", f"nk>{MUSING}</th", f"ink>\n\n{say.text}")]
    return Raw(sse(chat(*words, {"tool_calls": _calls(request, replace(say, calls=quoted))}, usage=USAGE)[:-1]))


def _needs_responses(request):
    if request.api == "chat_completions" and request.body.get("reasoning_effort") != "none":
        text = "Function tools with reasoning_effort are not supported for this model in /v1/chat/completions."
        return refusal(f"{text} To use function tools, use /v1/responses or set reasoning_effort to 'none'.")
    return None


def current_openai(request, say):
    """Imitates OpenAI for an unverified account, which may not request reasoning summaries."""
    if "summary" in request.body.get("reasoning", {}):
        return refusal("Your organization must be verified to generate reasoning summaries.", param="reasoning.summary")
    return _needs_responses(request) or replace(say, thinking=MUSING)


def older_openai(request, say):
    if "include" in request.body:
        return refusal("Encrypted content is not supported with this model.", param="include")
    return say


def chat_only_gateway(request, say):
    return Raw({"detail": "Not Found"}, 404) if request.api == "responses" else _needs_responses(request) or say


def anthropic(request, say):
    if request.body["max_tokens"] > 8192:
        return refusal(
            f"max_tokens: {request.body['max_tokens']} > 8192, which is the maximum allowed number of output"
        )
    return replace(say, thinking=MUSING)


def overloaded_once(script):
    failures = [Fail(529)]
    return lambda request: failures.pop() if failures else script(request)


class Dialect(NamedTuple):
    answer: Callable
    # The provider in agents.toml.
    provider: str = "gateway"
    effort: str = ""

    @property
    def name(self):
        return self.answer.__name__

    def reviewer(self, request):
        return self.answer(request, review(request))


DIALECTS = [
    *map(Dialect, (gemini, deepseek, openrouter, xai, local, chat_only_gateway)),
    Dialect(current_openai, effort="high"),
    Dialect(older_openai, "responses"),
    Dialect(anthropic, "anthropic_messages"),
]


def profile_of(dialect):
    efforts = f'efforts = ["{dialect.effort}"]' if dialect.effort else ""
    return f'\n[profiles.{dialect.name}]\nprovider = "{dialect.provider}"\nmodel = "{dialect.name}-model"\n{efforts}\n'
