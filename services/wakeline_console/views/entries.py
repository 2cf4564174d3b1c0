"""Chooses how a session's entry is displayed: its one-line preview, and the format of each part."""

from wakeline._entry_text_and_media import text_of
from wakeline.history.v1 import entry_pb2
from wakeline.history.v1.entry_pb2 import Entry, Part
from wakeline_console.views import formats, json_tree
from wakeline_console.views.excerpts import Format

_FORMATS: dict[int, Format] = {
    entry_pb2.ENTRY_KIND_USER: "text",
    entry_pb2.ENTRY_KIND_SYSTEM: "text",
    entry_pb2.ENTRY_KIND_ASSISTANT: "markdown",
    entry_pb2.ENTRY_KIND_THINKING: "markdown",
    entry_pb2.ENTRY_KIND_SUMMARY: "markdown",
}
# No script can hide in these, as it can in SVG.
IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_LONG_VALUE = 32


def format_of(entry: Entry, part: Part) -> Format:
    is_text = part.HasField("text") or part.reference.kind == entry_pb2.CONTENT_KIND_TEXT
    return _FORMATS.get(entry.kind, "data") if is_text else "data"


def is_image(part: Part) -> bool:
    return not part.media.url and (part.media.media_type or part.reference.media_type) in IMAGE_TYPES


def gist(entry: Entry) -> str:
    held = sum(part.reference.size_bytes for part in entry.parts)
    return gist_of(text_of(entry)) or (formats.size(held) if held else "")


def gist_of(text: str) -> str:
    """Returns a one-line preview of a text. For JSON, it lists the plain values, with the long ones last."""
    node = json_tree.of(text)
    while len(node.members) == 1 and node.members[0][1].kind == "object":
        node = node.members[0][1]
    plain = [(key, value.text) for key, value in node.members if key and value.kind in ("string", "literal")]
    plain.sort(key=lambda member: len(member[1]) >= _LONG_VALUE)
    return formats.brief(", ".join(f"{key}: {formats.short_id(value)}" for key, value in plain) or text)
