"""Reads an entry's parts, and puts large content back in place of a reference."""

from wakeline.history.v1 import entry_pb2
from wakeline.history.v1.entry_pb2 import Entry, Media, Part


def text_of(entry: Entry) -> str:
    """Its text and JSON parts, one to a line."""
    return "\n".join(text for part in entry.parts if (text := part.text or part.json))


def restore(part: Part, content: bytes) -> None:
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
