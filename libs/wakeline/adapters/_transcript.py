"""A transcript in memory, with its entries grouped into a framework's messages."""

import bisect
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from wakeline.adapters._message_entries import entry_count
from wakeline.history.v1.entry_pb2 import Entry


@dataclass(eq=False, slots=True)
class StoredMessage:
    """The entries of one message. An entry that another writer appended is a message by itself, and `is_foreign`."""

    entries: Sequence[Entry]
    is_foreign: bool
    # The positions of the first and the last entry.
    first: int
    last: int
    # What the adapter made of the entries, so that it converts each message once.
    decoded: Any = None


@dataclass(eq=False, slots=True)
class Transcript:
    """Entries from the first one on, with their large content. One that others can see is copied, never changed."""

    form: str
    entries: list[Entry] = field(default_factory=list)
    messages: list[StoredMessage] = field(default_factory=list)
    size_bytes: int = 0

    @property
    def checkpoint_id(self) -> str:
        return self.entries[-1].checkpoint_id if self.entries else ""

    def passes_through(self, checkpoint_id: str, position: int) -> bool:
        return not position or (
            position <= len(self.entries) and self.entries[position - 1].checkpoint_id == checkpoint_id
        )

    def between(self, first: int, last: int) -> list[StoredMessage]:
        """Returns the messages that end in this range of positions."""
        return self.messages[self._count_up_to(first - 1) : self._count_up_to(last)]

    def copy(self, *, up_to: int | None = None) -> Self:
        """Returns a copy that can be extended. With `up_to`, it ends at that position."""
        last = len(self.entries) if up_to is None else up_to
        messages = self.messages[: self._count_up_to(last)]
        whole = messages[-1].last if messages else 0
        size = self.size_bytes - sum(entry.ByteSize() for entry in self.entries[whole:])
        copied = replace(self, entries=self.entries[:whole], messages=messages, size_bytes=size)
        copied.extend(self.entries[whole:last])
        return copied

    def extend(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            self.entries.append(entry)
            self.size_bytes += entry.ByteSize()
            last, count = len(self.entries), entry_count(self.form, entry)
            # Until the entry with the envelope arrives, a message's earlier entries pass for another writer's.
            earlier = self.messages[len(self.messages) - count + 1 :] if count > 1 else []
            if 0 < count <= last and all(each.is_foreign for each in earlier):
                del self.messages[len(self.messages) - len(earlier) :]
                self.messages.append(StoredMessage(self.entries[-count:], False, last - count + 1, last))
            else:
                self.messages.append(StoredMessage([entry], True, last, last))

    def _count_up_to(self, position: int) -> int:
        return bisect.bisect_right(self.messages, position, key=lambda message: message.last)
