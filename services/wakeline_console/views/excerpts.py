"""Long texts, a part at a time."""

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
class Clip:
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


def cut(data: bytes, address: str, size: int, start: int = 0, *, shown_as: Format, limit: int = PART_BYTES) -> Clip:
    """`data` begins at `start`. The clip ends between two characters."""
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    taken = data[:limit]
    text = decoder.decode(taken, final=start + len(taken) >= size)
    end = start + len(taken) - len(decoder.getstate()[0])
    return Clip(text, address, size, start, end, shown_as)


async def beginning(chunks: AsyncGenerator[bytes]) -> bytes:
    """Enough for one clip. The rest is never fetched."""
    data = b""
    async with aclosing(chunks):
        async for chunk in chunks:
            data += chunk
            if len(data) >= PART_BYTES:
                break
    return data
