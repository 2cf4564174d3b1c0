"""Encodes the values of LangGraph's channels and writes, with references to the transcript in place of messages.

An encoded value is a tree of `[tag, content]` nodes. A list of messages becomes ranges of positions in the transcript,
so a checkpoint is as small at the thousandth turn as at the first.
"""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage, RemoveMessage, convert_to_messages
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.serde.types import _DeltaSnapshot
from langgraph.types import Overwrite, Send

from wakeline.adapters._langchain_messages import MessageIndex, to_entries, to_message
from wakeline.adapters._transcript import StoredMessage, Transcript

Node = Sequence[Any]

# The channel in which `MessagesState` keeps the conversation.
CONVERSATION = "messages"

_VALUE, _MESSAGE, _RANGES, _LIST, _DICT, _SEND, _OVERWRITE, _SNAPSHOT, _MESSAGE_AS_DICT = range(9)
# Messages are looked for this deep, and in collections this small. The state inside a list of `Send` is five deep.
_MAX_DEPTH = 6
_MAX_ITEMS = 64


class MessageEdited(Exception):
    """The conversation has a new version of the message that starts at this position."""

    def __init__(self, position: int) -> None:
        self.position = position


class _Place(NamedTuple):
    # The name of the channel or of the dictionary's key that the value is under.
    name: str
    may_append: bool
    depth: int = 0


@dataclass(frozen=True, slots=True)
class ValueEncoder:
    """Encodes values against a draft transcript, to which it appends the messages that it sees for the first time."""

    draft: Transcript
    index: MessageIndex
    serde: SerializerProtocol
    run_id: str

    def channel(self, name: str, value: Any, *, is_conversation: bool) -> Node:
        """Encodes a channel's value. Raises `MessageEdited` if it is the conversation, and differs from the draft."""
        if self._stores_messages and _is_message_list(value):
            return _RANGES, _ranges(self._stored(value, is_conversation=is_conversation))
        return self.update(name, value)

    def update(self, name: str, value: Any, *, may_append: bool = True) -> Node:
        """Encodes a value that a reducer has yet to apply. A message that the reducer may change stays in the value."""
        return self._node(value, _Place(name, may_append)) if self._stores_messages else (_VALUE, value)

    @property
    def _stores_messages(self) -> bool:
        # Another serializer may be there to encrypt, and entries would give the messages away.
        return isinstance(self.serde, JsonPlusSerializer)

    def _stored(self, messages: list[BaseMessage], *, is_conversation: bool) -> list[StoredMessage]:
        found, taken = list[StoredMessage](), set[StoredMessage]()
        for message in messages:
            if (stored := self.index.find(message, self.serde, taken)) is None:
                earlier = self.index.with_id(message.id) if is_conversation else None
                # If the list has both versions, its reducer does not replace by id, and nothing was edited.
                if earlier and sum(each.id == message.id for each in messages) == 1:
                    raise MessageEdited(earlier.first)
                stored = self._append(message)
            found.append(stored)
            taken.add(stored)
        return found

    def _append(self, message: BaseMessage) -> StoredMessage:
        self.draft.extend(to_entries(message, self.serde, self.run_id))
        self.index.follow(self.draft)
        return self.draft.messages[-1]

    def _node(self, value: Any, place: _Place) -> Node:
        if isinstance(value, BaseMessage):
            return self._message(value, place) or (_VALUE, value)
        node = self._container(value, place._replace(depth=place.depth + 1)) if place.depth < _MAX_DEPTH else None
        return node or (_VALUE, value)

    def _message(self, message: BaseMessage, place: _Place) -> Node | None:
        stored = self.index.find(message, self.serde, ())
        is_new = message.id and not (isinstance(message, RemoveMessage) or self.index.with_id(message.id))
        if stored is None and place.may_append and is_new:
            stored = self._append(message)
        return (_MESSAGE, _ranges([stored])) if stored else None

    def _container(self, value: Any, place: _Place) -> Node | None:
        """Encodes a value that holds messages, or returns None if it holds none."""
        if type(value) is list and (len(value) <= _MAX_ITEMS or isinstance(value[-1], BaseMessage | Send)):
            return _list_node([self._node(each, place) for each in value])
        if type(value) is dict and len(value) <= _MAX_ITEMS and all(type(key) is str for key in value):
            if (
                place.name == CONVERSATION
                and (message := _as_message(value))
                and (node := self._message(message, place))
            ):
                return _MESSAGE_AS_DICT, (value | {"content": None}, node)
            members = {key: self._node(each, place._replace(name=key)) for key, each in value.items()}
            return (_DICT, members) if any(node[0] != _VALUE for node in members.values()) else None
        if isinstance(value, Send) and (inner := self._container(value.arg, place)):
            return _SEND, (_with_argument(value, None), inner)
        if isinstance(value, Overwrite | _DeltaSnapshot) and (inner := self._container(value.value, place)):
            return _OVERWRITE if isinstance(value, Overwrite) else _SNAPSHOT, inner
        return None


def decode(node: Node, transcript: Transcript, serde: SerializerProtocol) -> Any:
    tag, content = node
    if tag == _VALUE:
        return content
    if tag in (_MESSAGE, _RANGES):
        messages = [to_message(each, serde) for first, last in content for each in transcript.between(first, last)]
        return messages if tag == _RANGES else messages[0]
    if tag == _LIST:
        return [decode(each, transcript, serde) for each in content]
    if tag == _DICT:
        return {key: decode(each, transcript, serde) for key, each in content.items()}
    if tag == _MESSAGE_AS_DICT:
        return content[0] | {"content": decode(content[1], transcript, serde).content}
    if tag == _SEND:
        return _with_argument(content[0], decode(content[1], transcript, serde))
    return (Overwrite if tag == _OVERWRITE else _DeltaSnapshot)(decode(content, transcript, serde))


def refers_to(node: Node, position: int) -> bool:
    """Returns whether an encoded list of messages has the one at this position."""
    return node[0] == _RANGES and any(first <= position <= last for first, last in node[1])


def _as_message(value: dict[str, Any]) -> BaseMessage | None:
    """Returns the message that `add_messages` will make of a dictionary, if it has the dictionary's content."""
    if not (value.get("id") and "content" in value):
        return None
    try:
        (message,) = convert_to_messages([value])
    except (KeyError, NotImplementedError, TypeError, ValueError):
        return None
    return message if message.content == value["content"] else None


def _is_message_list(value: Any) -> bool:
    if type(value) is not list or not value or not isinstance(value[0], BaseMessage):
        return False
    return all(issubclass(each, BaseMessage) and each is not RemoveMessage for each in set(map(type, value)))


def _list_node(items: list[Node]) -> Node | None:
    tags = {tag for tag, _ in items}
    if tags == {_MESSAGE}:
        return _RANGES, _joined([content[0] for _, content in items])
    return (_LIST, items) if tags - {_VALUE} else None


def _ranges(messages: Sequence[StoredMessage]) -> list[list[int]]:
    return _joined([(each.first, each.last) for each in messages])


def _joined(ranges: Sequence[Sequence[int]]) -> list[list[int]]:
    joined: list[list[int]] = []
    for first, last in ranges:
        if joined and joined[-1][1] + 1 == first:
            joined[-1][1] = last
        else:
            joined.append([first, last])
    return joined


def _with_argument(send: Send, argument: Any) -> Send:
    changed = copy.copy(send)
    changed.arg = argument
    return changed
