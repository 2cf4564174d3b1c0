"""Cuts a long text into excerpts, so that a page loads it one part at a time."""

import codecs
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass
from typing import Literal

from wakeline_console.views import links

PART_BYTES = 2**17

# Only a model's text is taken for Markdown. Anyone else's is shown as it was written.
Format = Literal["markdown", "text", "data"]


@dataclass(frozen=True, slots=True)
class Excerpt:
    text: str
    # Where this text is served. `?offset=` gives a later part, and `/download` all of it.
    address: str = ""
    size: int = 0
    start: int = 0
    end: int = 0
    shown_as: Format = "data"

    @property
    def is_whole(self) -> bool:
        return not self.start and not self.next_address

    @property
    def next_address(self) -> str:
        return links.with_query(self.address, {"offset": self.end}) if self.end < self.size else ""


def cut(data: bytes, address: str, size: int, start: int = 0, *, shown_as: Format, limit: int = PART_BYTES) -> Excerpt:
    """Returns the excerpt at byte `start` of a text, given the text's bytes from there. It never splits a character."""
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    taken = data[:limit]
    text = decoder.decode(taken, final=start + len(taken) >= size)
    end = start + len(taken) - len(decoder.getstate()[0])
    return Excerpt(text, address, size, start, end, shown_as)


async def beginning(chunks: AsyncGenerator[bytes]) -> bytes:
    """Reads enough of a stream for one excerpt, and cancels the rest."""
    data = b""
    async with aclosing(chunks):
        async for chunk in chunks:
            data += chunk
            if len(data) >= PART_BYTES:
                break
    return data
