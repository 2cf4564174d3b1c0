"""What a model was sent or answered, in any provider's format, as a flat list that can be shown in parts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from wakeline._text import encodable
from wakeline.messages import Piece, as_text, parsed, pieces_of, role_of
from wakeline.text import encodable
from wakeline_console.views import excerpts
from wakeline_console.views import formats

_PIECES_AT_ONCE = 60
_BYTES_AT_ONCE = 2**19
_TOOLS_SHOWN = 256
_STANDING = ("system", "instructions")
_MESSAGES = ("messages", "input")


@dataclass(frozen=True, slots=True)
class Said:
    role: str
    piece: Piece

    @property
    def kind(self) -> str:
        """In the words for a session's entries."""
        if self.piece.kind in ("text", "other"):
            return {"tool": "tool result", "developer": "system"}.get(self.role, self.role)
        return self.piece.kind

    @property
    def data(self) -> bytes:
        return encodable(self.piece.text).encode()

    def clip(self, address: str, start: int = 0) -> excerpts.Clip:
        data = self.data
        return excerpts.cut(data[start:], address, len(data), start, shown_as=self._format)

    @property
    def _format(self) -> excerpts.Format:
        if self.piece.kind == "other" or self.kind.startswith("tool"):
            return "data"
        return "markdown" if self.kind in ("assistant", "model", "thinking") else "text"


@dataclass(frozen=True, slots=True)
class Conversation:
    said: Sequence[Said]
    # Of a whole request: what it has beside the messages.
    tools: Sequence[Any]
    parameters: Mapping[str, Any]

    @classmethod
    def parse(cls, text: str) -> Self:
        """Takes a request's body, or its messages alone."""
        value = parsed(text)
        if not (isinstance(value, dict) and value.keys() & set(_MESSAGES)):
            return cls(_flat(value), (), {})
        standing = [{"role": "system", "content": value.pop(key)} for key in _STANDING if key in value]
        said = [each for key in _MESSAGES for each in _flat(value.pop(key, []))]
        tools = value.pop("tools") if isinstance(value.get("tools"), list) else ()
        return cls([*_flat(standing), *said], tools, value)

    def part(self, first: int) -> range:
        end, size = first, 0
        while end < min(len(self.said), first + _PIECES_AT_ONCE) and size < _BYTES_AT_ONCE:
            size += min(len(self.said[end].piece.text), excerpts.PART_BYTES)
            end += 1
        return range(first, end)

    @property
    def tool_texts(self) -> list[tuple[str, str]]:
        """The name and definition of the first tools, up to what a page can hold."""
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


def _flat(value: object) -> list[Said]:
    messages = value if isinstance(value, list) else [value]
    return [Said(formats.brief(role_of(message), 40), piece) for message in messages for piece in pieces_of(message)]
