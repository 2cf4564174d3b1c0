"""Cross-field validation of session entries. Session history enforces it, and importers check it before sending."""

from collections.abc import Iterator

from wakeline.history.v1 import entry_pb2
from wakeline.history.v1.entry_pb2 import Entry, Part

MAX_OPEN_CALLS = 1000

_TOOL_KINDS = (entry_pb2.ENTRY_KIND_TOOL_CALL, entry_pb2.ENTRY_KIND_TOOL_RESULT)


def faults(entry: Entry) -> Iterator[tuple[str, str]]:
    """Yields a field path and a description for each rule that the entry breaks."""
    if entry.HasField("tool_call") != (entry.kind in _TOOL_KINDS):
        yield "tool_call", "belongs on tool calls and tool results, and no other"
    elif entry.kind == entry_pb2.ENTRY_KIND_TOOL_CALL and not entry.tool_call.name:
        yield "tool_call.name", "is required on a tool call"
    if entry.summary_end_position and entry.kind != entry_pb2.ENTRY_KIND_SUMMARY:
        yield "summary_end_position", "belongs on a summary"
    if entry.replaced_positions and entry.kind != entry_pb2.ENTRY_KIND_SYSTEM:
        yield "replaced_positions", "belongs on a system entry"
    for number, part in enumerate(entry.parts):
        if fault := _part_fault(entry, part):
            yield f"parts[{number}]", fault


def _part_fault(entry: Entry, part: Part) -> str | None:
    match part.WhichOneof("content"):
        case None | "reference":
            return "must hold its content"
        case "text" | "json" | "media" if entry.kind == entry_pb2.ENTRY_KIND_CONTINUATION:
            return "is content, which a continuation does not have"
        case "media" if not (part.media.url or (part.media.HasField("data") and part.media.media_type)):
            return "needs a url, or data and a media_type"
        case "seal" if entry.kind != entry_pb2.ENTRY_KIND_THINKING:
            return "is a seal, which belongs on thinking"
    return None
