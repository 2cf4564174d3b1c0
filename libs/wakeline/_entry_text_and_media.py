"""Reads and converts transcript entries: their text, their media, and their split into append requests."""

import base64
import binascii
import re
import secrets
from collections.abc import Iterable, Iterator
from typing import TypeVar

from google.protobuf.message import Message

from wakeline.history.v1 import entry_pb2
from wakeline.history.v1.entry_pb2 import Entry, Media, Part

_DATA_URL = re.compile(r"data:([A-Za-z0-9.+-]{1,63}/[A-Za-z0-9.+-]{1,63});base64,")
_WEB_URL = re.compile(r"https?://[!-~]{1,16000}")
_MAX_ENTRIES = 1000
# This leaves a margin below the request limit of 40 MiB.
_MAX_BYTES = 36 * 2**20

_Item = TypeVar("_Item", bound=Message)


def new_entry_id() -> str:
    """Returns a random id. It is short, because an entry's row, its body and an index each hold it."""
    return secrets.token_urlsafe(12)


def text_of(entry: Entry) -> str:
    """Returns an entry's text and JSON parts, joined by newlines."""
    return "\n".join(text for part in entry.parts if (text := part.text or part.json))


def inline_content(part: Part, content: bytes) -> None:
    """Replaces a part's reference with the content that it refers to."""
    reference = part.reference
    match reference.kind:
        case entry_pb2.CONTENT_KIND_TEXT:
            part.text = content.decode()
        case entry_pb2.CONTENT_KIND_JSON:
            part.json = content.decode()
        case entry_pb2.CONTENT_KIND_MEDIA:
            part.media.CopyFrom(Media(media_type=reference.media_type, file_name=reference.file_name, data=content))
        case _:
            part.ParseFromString(content)


def media_to_url(media: Media) -> str:
    return media.url or f"data:{media.media_type};base64,{base64.b64encode(media.data).decode()}"


def media_from_url(url: str) -> Media | None:
    """Parses a web address or a well-formed base64 `data:` URL. Returns None for anything else."""
    if header := _DATA_URL.match(url):
        try:
            return Media(media_type=header[1], data=base64.b64decode(url[header.end() :], validate=True))
        except (binascii.Error, ValueError):
            return None
    return Media(url=url) if _WEB_URL.fullmatch(url) else None


def batches(entries: Iterable[_Item]) -> Iterator[list[_Item]]:
    """Splits entries, or values of state, into lists that each fit in one append request."""
    batch: list[_Item] = []
    size = 0
    for entry in entries:
        if batch and (len(batch) == _MAX_ENTRIES or size + entry.ByteSize() > _MAX_BYTES):
            yield batch
            batch, size = [], 0
        batch.append(entry)
        size += entry.ByteSize()
    if batch:
        yield batch
