"""Flattens a model's request or reply, in any provider's format, into message parts that can be shown page by page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from wakeline._chat_messages import Piece, as_text, parsed, pieces_of, role_of
from wakeline._ids_and_utf8 import encodable
from wakeline_console.views import excerpts, formats

_PIECES_AT_ONCE = 60
_BYTES_AT_ONCE = 2**19
_TOOLS_SHOWN = 256
_INSTRUCTIONS = ("system", "instructions")
_MESSAGES = ("messages", "input")


@dataclass(frozen=True, slots=True)
class MessagePart:
    role: str
    piece: Piece

    @property
    def kind(self) -> str:
        """The part's kind, in the same words as the kinds of a session's entries."""
        if self.piece.kind in ("text", "other"):
            return {"tool": "tool result", "developer": "system"}.get(self.role, self.role)
        return self.piece.kind

    @property
    def data(self) -> bytes:
        return encodable(self.piece.text).encode()

    def excerpt(self, address: str, start: int = 0) -> excerpts.Excerpt:
        data = self.data
        return excerpts.cut(data[start:], address, len(data), start, shown_as=self._format)

    @property
    def _format(self) -> excerpts.Format:
        if self.piece.kind == "other" or self.kind.startswith("tool"):
            return "data"
        return "markdown" if self.kind in ("assistant", "model", "thinking") else "text"


@dataclass(frozen=True, slots=True)
class Conversation:
    parts: Sequence[MessagePart]
    # A whole request's tools and other fields. Both are empty for a list of messages.
    tools: Sequence[Any]
    parameters: Mapping[str, Any]

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parses a request's whole body, or a list of messages."""
        value = parsed(text)
        if not (isinstance(value, dict) and value.keys() & set(_MESSAGES)):
            return cls(_flat(value), (), {})
        instructions = [{"role": "system", "content": value.pop(key)} for key in _INSTRUCTIONS if key in value]
        parts = [each for key in _MESSAGES for each in _flat(value.pop(key, []))]
        tools = value.pop("tools") if isinstance(value.get("tools"), list) else ()
        return cls([*_flat(instructions), *parts], tools, value)

    def page(self, first: int) -> range:
        end, size = first, 0
        while end < min(len(self.parts), first + _PIECES_AT_ONCE) and size < _BYTES_AT_ONCE:
            size += min(len(self.parts[end].piece.text), excerpts.PART_BYTES)
            end += 1
        return range(first, end)

    @property
    def tool_texts(self) -> list[tuple[str, str]]:
        """The name and definition of each tool, for as many tools as fit on a page."""
        texts, size = [], 0
        for tool in self.tools[:_TOOLS_SHOWN]:
            definition = tool.get("function", tool) if isinstance(tool, dict) else tool
            name = as_text(definition.get("name") if isinstance(definition, dict) else "")
            texts.append((formats.brief(name, 128), _beginning(definition)))
            size += len(texts[-1][1])
            if size >= _BYTES_AT_ONCE:
                break
        return texts

    @property
    def parameters_text(self) -> str:
        return _beginning(self.parameters)


def _beginning(value: object) -> str:
    text = as_text(value)
    return text if len(text) <= excerpts.PART_BYTES else f"{text[: excerpts.PART_BYTES]}… (the download has the rest)"


def _flat(value: object) -> list[MessagePart]:
    messages = value if isinstance(value, list) else [value]
    return [
        MessagePart(formats.brief(role_of(message), 40), piece) for message in messages for piece in pieces_of(message)
    ]
