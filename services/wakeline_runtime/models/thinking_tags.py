"""Separates a model's answer from reasoning that precedes it in tags such as `<think>`.

Only tags at the start of the text count, because an answer may quote a tag.
"""

import re
from collections.abc import Iterator

from wakeline_runtime.models.dialects import THINKING_TAGS

_OPENING_TAGS = tuple(f"<{name}>" for name in THINKING_TAGS)
# Some chat templates end the prompt with `<think>`, so the model's text has only the closing tag.
_UNOPENED = re.compile(r"(?<![`'\"])</think>")
_NOT_A_SPACE = re.compile(r"\S")
# A text that begins with more whitespace than this is an answer.
_MAX_HELD_CHARS = 100


class ThinkingSplitter:
    """Splits streamed text into (text, is_thinking) parts, even when a tag spans two deltas."""

    def __init__(self) -> None:
        # Buffered text that may be the start of a tag.
        self._held = ""
        self._closing_tag = ""
        self._has_thought = False
        self._is_answering = False

    def feed(self, piece: str) -> Iterator[tuple[str, bool]]:
        text, at, self._held = self._held + piece, 0, ""
        while at < len(text):
            if self._is_answering:
                yield text[at:], False
                return
            if not self._closing_tag:
                at = self._look_for_opening(text, at)
            elif (end := text.find(self._closing_tag, at)) >= 0:
                yield text[at:end], True
                at, self._closing_tag = end + len(self._closing_tag), ""
            else:
                last = text.rfind("<", at)
                end = last if last >= 0 and self._closing_tag.startswith(text[last:]) else len(text)
                yield text[at:end], True
                at, self._held = len(text), text[end:]

    def finish(self) -> Iterator[tuple[str, bool]]:
        held, self._held = self._held, ""
        yield held, bool(self._closing_tag)

    def _look_for_opening(self, text: str, at: int) -> int:
        """Checks for an opening thinking tag at `at`, and returns the offset at which to continue."""
        start = found.start() if (found := _NOT_A_SPACE.search(text, at)) else len(text)
        # The space between thinking and the answer belongs to neither.
        at = start if self._has_thought else at
        if tag := next((tag for tag in _OPENING_TAGS if text.startswith(tag, start)), None):
            self._closing_tag, self._has_thought = f"</{tag[1:]}", True
            return start + len(tag)
        if len(text) - at < _MAX_HELD_CHARS and any(tag.startswith(text[start:]) for tag in _OPENING_TAGS):
            self._held = text[at:]
            return len(text)
        self._is_answering = True
        return at


def split_thinking(text: str) -> tuple[str, str]:
    """Splits a model's complete text into its tagged reasoning and its answer."""
    splitter = ThinkingSplitter()
    parts = [*splitter.feed(text), *splitter.finish()]
    thinking = "".join(part for part, is_thinking in parts if is_thinking)
    answer = "".join(part for part, is_thinking in parts if not is_thinking)
    if answer == text and (closing := _UNOPENED.search(text)):
        before = text[: closing.start()]
        # An odd number of backticks means that the tag is quoted, in a code span or a fence.
        if "<think>" not in before and before.count("`") % 2 == 0:
            thinking, answer = before, text[closing.end() :].lstrip()
    return thinking.strip(), answer
