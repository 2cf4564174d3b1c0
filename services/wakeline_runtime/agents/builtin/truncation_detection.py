"""Detects from a server's token count that it dropped part of the prompt, as Ollama does without an error.

No tokenizer fits every model, so the count is compared with a lower bound that holds for all of them: a word takes at
least one token. A false alarm would fail a good run, so each comparison leaves a wide margin.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

from wakeline.type.v1.usage_pb2 import Usage

_WORD = re.compile(r"[^\W_]+")
_TEXT_FIELDS = ("content", "text", "output")
# The floor allows this many characters to a token, so a count that is above that needs no closer look.
_CHARS_PER_TOKEN = 5
# A count below this is a placeholder, or leaves out what was cached.
_SMALLEST_COUNT = 256
# Just under the smallest context that a server defaults to. A lower count must miss by this much to be believed.
_SMALLEST_CONTEXT = 2040


@dataclass(slots=True)
class TruncationDetector:
    """Detects prompts that the model server truncated. It must be given each of a turn's requests in order."""

    _last_body: bytes = b""
    _last_count: int = 0
    # All that the model has written in the turn. It includes the reasoning that a server may drop without harm.
    _written_tokens: int = 0

    def was_truncated(self, body: bytes, usage: Usage) -> bool:
        count = usage.input.value
        is_truncated = count >= _SMALLEST_COUNT and (
            self._is_below_floor(body, count) or self._grew_too_little(body, count)
        )
        self._last_body, self._last_count = body, count
        self._written_tokens += usage.output.value
        return is_truncated

    def _is_below_floor(self, body: bytes, count: int) -> bool:
        at_most = count if count >= _SMALLEST_CONTEXT else count + _SMALLEST_CONTEXT
        return at_most * _CHARS_PER_TOKEN < len(body) and at_most < _floor(_Prompt.of(body).texts)

    def _grew_too_little(self, body: bytes, count: int) -> bool:
        """Returns whether the token count grew by less than the text that was added since the last request needs."""
        # A router may send two requests to servers whose templates differ.
        room = count - self._last_count + self._last_count // 10
        if min(count, self._last_count) < _SMALLEST_CONTEXT or room * _CHARS_PER_TOKEN >= len(body) - len(
            self._last_body
        ):
            return False
        earlier, prompt = _Prompt.of(self._last_body), _Prompt.of(body)
        if prompt.tools != earlier.tools or prompt.texts[: len(earlier.texts)] != earlier.texts:
            return False
        # Chat templates drop the reasoning that precedes the user's latest message.
        room += self._written_tokens if prompt.user_messages > earlier.user_messages else 0
        return room < _floor(prompt.texts[len(earlier.texts) :])


class _Prompt(NamedTuple):
    texts: list[str]
    # The tools and `tool_choice`, because some servers omit the tools from the prompt when they may not be called.
    tools: object
    user_messages: int

    @classmethod
    def of(cls, body: bytes) -> Self:
        request = json.loads(body)
        messages = request.get("messages") or request["input"]
        # Anthropic's API gives tools' results as the user's, so there the user's own blocks are counted.
        blocks = (each["content"] for each in messages if each.get("role") == "user")
        user_messages = sum(
            1 if isinstance(each, str) else sum(part["type"] == "text" for part in each) for each in blocks
        )
        return cls(
            list(_texts([request.get("system"), messages])),
            (request.get("tools"), request.get("tool_choice")),
            user_messages,
        )


def _floor(texts: list[str]) -> int:
    return sum(min(_WORD.subn("", text)[1], len(text) // _CHARS_PER_TOKEN) for text in texts)


def _texts(value: object) -> Iterator[str]:
    """Yields the message texts of a request in any API's format, without reasoning, signatures or media."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item)
    elif isinstance(value, dict):
        yield from _texts([value.get(name) for name in _TEXT_FIELDS])
