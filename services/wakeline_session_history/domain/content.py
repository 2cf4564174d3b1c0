"""Keeps entries small enough to page, by moving their largest parts out."""

from collections.abc import Iterator
from dataclasses import dataclass

from wakeline.history.v1 import entry_pb2

MAX_INLINE_BYTES = 256 * 1024
CHUNK_BYTES = 256 * 1024


@dataclass(frozen=True, slots=True)
class Chunk:
    content_id: str
    start: int
    data: bytes


def move_out_large_parts(entry: entry_pb2.Entry, checkpoint_id: str) -> list[Chunk]:
    """Replaces parts of `entry` by references, largest first, until it fits."""
    excess = entry.ByteSize() - MAX_INLINE_BYTES
    if excess <= 0:
        return []
    chunks: list[Chunk] = []
    for number, part in sorted(enumerate(entry.parts), key=lambda numbered: -numbered[1].ByteSize()):
        if excess <= 0:
            break
        is_json = part.HasField("json")
        data = (part.json if is_json else part.text).encode()
        excess -= part.ByteSize()
        part.reference.content_id = f"{checkpoint_id}.{number}"
        part.reference.kind = entry_pb2.CONTENT_KIND_JSON if is_json else entry_pb2.CONTENT_KIND_TEXT
        part.reference.size_bytes = len(data)
        excess += part.ByteSize()
        chunks += _chunks(part.reference.content_id, data)
    return chunks


def is_between_characters(data: bytes, offset: int) -> bool:
    return offset == len(data) or data[offset] & 0xC0 != 0x80


def _chunks(content_id: str, data: bytes) -> Iterator[Chunk]:
    start = 0
    while start < len(data):
        end = min(start + CHUNK_BYTES, len(data))
        while not is_between_characters(data, end):
            end -= 1
        yield Chunk(content_id, start, data[start:end])
        start = end
