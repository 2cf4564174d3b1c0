"""The provider-neutral form of a conversation, and the `Dialect` type that describes a provider's API."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from wakeline.history.v1.entry_pb2 import ChatFields, Media
from wakeline.history.v1.rendering_pb2 import RenderingChange, RenderingNote

Content = Sequence[str | Media]
Json = dict[str, Any]

IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
PDF = "application/pdf"


class Message(NamedTuple):
    role: Literal["system", "user"]
    content: Content


class Thinking(NamedTuple):
    position: int
    texts: Sequence[str]
    # The name of the `Seal` field that is set, and its value.
    seal_form: str
    seal: str | ChatFields
    item_id: str


class TextOutput(NamedTuple):
    position: int
    text: str
    item_id: str
    phase: str


@dataclass(slots=True)
class Call:
    position: int
    call_id: str
    name: str
    # The call's arguments, as the text of a JSON object.
    arguments: str
    item_id: str
    result: Content = ()
    failed: bool = False


@dataclass(slots=True)
class Answer:
    """The outputs of one model response. Each of its tool calls has a result."""

    outputs: list[Thinking | TextOutput | Call] = field(default_factory=list)
    # False if one of the answer's items was left out, since other items may depend on it.
    is_whole: bool = True

    @property
    def calls(self) -> list[Call]:
        return [output for output in self.outputs if isinstance(output, Call)]


Conversation = Sequence[Message | Answer]


class Notes:
    def __init__(self) -> None:
        self._notes: set[tuple[int, int, RenderingChange.ValueType, str]] = set()

    def add(self, change: RenderingChange.ValueType, reason: str, first: int = 0, last: int = 0) -> None:
        self._notes.add((first, last or first, change, reason))

    def copy(self) -> "Notes":
        copied = Notes()
        copied._notes |= self._notes
        return copied

    def in_order(self) -> list[RenderingNote]:
        return [
            RenderingNote(change=change, reason=reason, first_position=first, last_position=last)
            for first, last, change, reason in sorted(self._notes)
        ]


class Writer(ABC):
    """Writes a conversation in one provider's format. Given the same one again, it writes only the turns added."""

    def __init__(self, notes: Notes) -> None:
        self._notes = notes
        self._turns = 0

    def write(self, conversation: Conversation) -> tuple[Json, Notes]:
        for turn in conversation[self._turns :]:
            self._add(turn)
        self._turns, notes = len(conversation), self._notes.copy()
        return self._finish(notes), notes

    @abstractmethod
    def _add(self, turn: Message | Answer) -> None: ...

    @abstractmethod
    def _finish(self, notes: Notes) -> Json:
        """Returns the whole document. It must change nothing but these notes, because more turns may follow."""


@dataclass(frozen=True, slots=True)
class Dialect:
    seal_forms: tuple[str, ...]
    # The provider's thinking signature covers all earlier messages, and is rejected if any of them changed.
    seals_bind_prefix: bool
    takes_document_urls: bool
    writer: type[Writer]
    # The provider refuses its own tool calls unless they come back as it made them: with their ids, and with their
    # thinking even if a summary has replaced what came before.
    needs_calls_intact: bool = False

    def takes(self, media: Media) -> bool:
        return is_image(media) or (media.media_type == PDF and (self.takes_document_urls or not media.url))


def is_image(media: Media) -> bool:
    return media.media_type in IMAGE_TYPES or not media.media_type


def text_in(content: Content) -> str:
    return "\n".join(piece for piece in content if isinstance(piece, str))


def media_in(content: Content) -> list[Media]:
    return [piece for piece in content if isinstance(piece, Media)]


def text_or_parts(content: Content, part: Callable[[str | Media], Json]) -> str | list[Json]:
    """Returns content as a plain string unless it has media, because some compatible servers accept only strings."""
    return list(map(part, content)) if media_in(content) else text_in(content)


CONTINUE = Message("user", ["Continue."])
