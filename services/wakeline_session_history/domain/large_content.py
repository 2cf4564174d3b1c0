"""Moves the largest parts of an entry into separately stored chunks, so that every entry fits in a page."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

from wakeline.history.v1 import entry_pb2
from wakeline.history.v1.entry_pb2 import ContentReference, Entry, Part
from wakeline_chassis.errors import InvalidArgument
from wakeline_session_history.domain.errors import ContentNotFound
from wakeline_session_history.domain.segment_tree import Checkpoint
from wakeline_session_history.domain.truncation import boundary, is_between_code_points

MAX_INLINE_BYTES = 256 * 1024
CHUNK_BYTES = 256 * 1024
TEXT_KINDS = (entry_pb2.CONTENT_KIND_TEXT, entry_pb2.CONTENT_KIND_JSON)

_CONTENT_ID = re.compile(r"([0-9a-f]{32}\.[1-9][0-9]{0,15})\.([0-9]{1,3})")


class ContentId(NamedTuple):
    entry: Checkpoint
    part: int

    @classmethod
    def parse(cls, content_id: str) -> Self:
        match = _CONTENT_ID.fullmatch(content_id)
        if match is None:
            raise ContentNotFound
        return cls(Checkpoint.parse(match[1]), int(match[2]))

    def __str__(self) -> str:
        return f"{self.entry}.{self.part}"


@dataclass(frozen=True, slots=True)
class Chunk:
    content: ContentId
    start: int
    data: bytes
    is_text: bool

    def tail(self, offset: int) -> bytes:
        within = offset - self.start
        if within > len(self.data):
            raise InvalidArgument({"offset": f"is past the content's {self.start + len(self.data):,} bytes"})
        if self.is_text and not is_between_code_points(self.data, within):
            raise InvalidArgument({"offset": "is inside a character"})
        return self.data[within:]


def move_out_large_parts(entry: Entry, checkpoint: Checkpoint) -> list[Chunk]:
    """Replaces parts of `entry` by references, largest first, until it fits."""
    excess = entry.ByteSize() - MAX_INLINE_BYTES
    if excess <= 0:
        return []
    chunks: list[Chunk] = []
    for number, part in sorted(enumerate(entry.parts), key=lambda numbered: -numbered[1].ByteSize()):
        if excess <= 0:
            break
        content = ContentId(checkpoint, number)
        reference, data = _to_reference(part)
        reference.content_id, reference.size_bytes = str(content), len(data)
        if (saved := part.ByteSize() - reference.ByteSize()) > 0:
            excess -= saved
            part.reference.CopyFrom(reference)
            chunks += _chunks(content, data, is_text=reference.kind in TEXT_KINDS)
    return chunks


def split_into_chunks(data: bytes, *, is_text: bool) -> Iterator[tuple[int, bytes]]:
    start = 0
    while start < len(data):
        # Include the next code point, which decides whether the chunk can end after the last one.
        ahead = data[start : start + CHUNK_BYTES + 4]
        end = start + (boundary(ahead, CHUNK_BYTES) if is_text else CHUNK_BYTES)
        yield start, data[start:end]
        start = end


def _chunks(content: ContentId, data: bytes, *, is_text: bool) -> list[Chunk]:
    return [Chunk(content, start, piece, is_text) for start, piece in split_into_chunks(data, is_text=is_text)]


def _to_reference(part: Part) -> tuple[ContentReference, bytes]:
    match part.WhichOneof("content"):
        case "text":
            return ContentReference(kind=entry_pb2.CONTENT_KIND_TEXT), part.text.encode()
        case "json":
            return ContentReference(kind=entry_pb2.CONTENT_KIND_JSON), part.json.encode()
        case "media" if data := part.media.data:
            kind, media = entry_pb2.CONTENT_KIND_MEDIA, part.media
            return ContentReference(kind=kind, media_type=media.media_type, file_name=media.file_name), data
    return ContentReference(kind=entry_pb2.CONTENT_KIND_PART), part.SerializeToString()
