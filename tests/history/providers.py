"""The rules by which providers refuse a request, from their documentation. It shares no code with the renderer."""

import hashlib
import json
import re

from tests.history.writing import ANTHROPIC, CHAT, RESPONSES
from wakeline_sandbox.model.chat_request import ChatRequest

TOOL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


def check(form, context, *, reasoning_of=None):
    """`reasoning_of` gives, for an item id, the id of the reasoning that it was made with."""

    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    body = json.loads(context.json, parse_constant=refuse)
    json.dumps(body, ensure_ascii=False).encode()
    {CHAT: _chat, RESPONSES: lambda body: _responses(body, reasoning_of or {}), ANTHROPIC: _anthropic}[form](body)
    return body


def _chat(body):
    ChatRequest.parse(json.dumps({"model": "stand-in", **body}).encode()).conversation()
    for message in body["messages"]:
        for call in message.get("tool_calls", ()):
            assert TOOL_NAME.fullmatch(call["function"]["name"])
            assert isinstance(json.loads(call["function"]["arguments"]), dict)


def _responses(body, reasoning_of):
    items = body["input"]
    assert items
    ids = [item["id"] for item in items if "id" in item]
    assert len(ids) == len(set(ids))
    waiting, called = set(), set()
    for item, following in zip(items, [*items[1:], {}], strict=True):
        if "id" in item:
            assert item["id"].startswith({"reasoning": "rs_", "function_call": "fc_", "message": "msg_"}[item["type"]])
            assert reasoning_of.get(item["id"], item["id"]) in ids
        if item["type"] == "reasoning":
            assert item["id"]
            assert item["encrypted_content"]
            assert "id" in following
        elif item["type"] == "function_call":
            assert 0 < len(item["call_id"]) <= 64
            assert item["call_id"] not in called
            assert TOOL_NAME.fullmatch(item["name"])
            waiting.add(item["call_id"])
            called.add(item["call_id"])
        elif item["type"] == "function_call_output":
            waiting.remove(item["call_id"])
        elif item["role"] == "assistant":
            assert {part["type"] for part in item["content"]} <= {"output_text", "refusal"}
    assert not waiting


def _anthropic(body):
    messages = body["messages"]
    assert messages[0]["role"] == messages[-1]["role"] == "user"
    assert all(block["text"].strip() for block in body.get("system", ()))
    waiting, used = [], set()
    for index, message in enumerate(messages):
        blocks = message["content"]
        assert message["role"] == ("user", "assistant")[index % 2]
        assert blocks
        assert blocks[-1]["type"] not in ("thinking", "redacted_thinking")
        results = [block for block in blocks if block["type"] == "tool_result"]
        assert results == blocks[: len(results)]
        assert sorted(block["tool_use_id"] for block in results) == sorted(waiting)
        waiting = []
        for number, block in enumerate(blocks):
            assert all(each["text"].strip() for each in [block, *block.get("content", ())] if each["type"] == "text")
            assert block["type"] != "image" or message["role"] == "user"
            if block["type"] == "tool_use":
                assert re.fullmatch(r"[A-Za-z0-9_-]+", block["id"])
                assert block["id"] not in used
                assert TOOL_NAME.fullmatch(block["name"])
                assert isinstance(block["input"], dict)
                used.add(block["id"])
                waiting.append(block["id"])
            elif block["type"] == "thinking" and block["signature"] != "signed":
                before = [*messages[:index], {"role": "assistant", "content": blocks[:number]}]
                assert block["signature"] == sign({**body, "messages": before}), "its prefix has changed"


def sign(body):
    """As the newest models do: over everything before the thinking."""
    blocks = [[message["role"], block] for message in body["messages"] for block in message["content"]]
    return hashlib.sha256(json.dumps([body.get("system"), blocks]).encode()).hexdigest()
