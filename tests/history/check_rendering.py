"""Checks a rendering by the stand-in model's rules, which share no code with the renderer."""

import json

from tests.support.entry_builders import ANTHROPIC, CHAT, RESPONSES
from wakeline_sandbox.model.anthropic_messages import MessagesRequest
from wakeline_sandbox.model.openai_chat import ChatRequest
from wakeline_sandbox.model.openai_responses import ResponsesRequest
from wakeline_sandbox.model.reasoning_signatures import Verifier

_REQUESTS = {CHAT: ChatRequest, RESPONSES: ResponsesRequest, ANTHROPIC: MessagesRequest}


class _WrittenByHand(Verifier):
    def __init__(self, reasoning_of):
        self.reasoning_of = reasoning_of.get

    def accepts_signature(self, given, prefix, thinking):
        return given in ("signed", prefix)

    def accepts_encrypted_content(self, given, model, item_id):
        return True


def check(form, context, *, reasoning_of=None):
    """Fails if a provider would reject the rendering. `reasoning_of` maps an item id to its reasoning item's id."""

    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    body = json.loads(context.json, parse_constant=refuse)
    conversation = _request(form, body).conversation(_WrittenByHand(reasoning_of or {}))
    # The vendors' own APIs accept these two faults, but compatible servers reject them.
    assert all(isinstance(json.loads(use.arguments), dict) for use in conversation.uses)
    if form == ANTHROPIC:
        assert all(each["role"] == ("user", "assistant")[index % 2] for index, each in enumerate(body["messages"]))
    return body


def sign(body):
    """Signs a thinking block as the newest models do, over everything that precedes it."""
    return _request(ANTHROPIC, body).digest()


def _request(form, body):
    return _REQUESTS[form].parse(json.dumps({"model": "any", "max_tokens": 1, **body}, ensure_ascii=False).encode())
