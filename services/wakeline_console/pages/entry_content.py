"""What is too large, or too binary, to be shown with its entry."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any, cast

from starlette.responses import Response

from wakeline.history.v1 import entry_pb2
from wakeline.history.v1.entry_pb2 import Entry, Part
from wakeline.history.v1.service_pb2 import ListEntriesRequest, ReadContentRequest
from wakeline_console.views import excerpts
from wakeline_console.views import entries
from wakeline_console.web.downloads import DOWNLOAD_SECONDS, download
from wakeline_console.web.errors import Missing
from wakeline_console.web.routing import page
from wakeline_console.web.request_context import Visit


async def text_part(visit: Visit) -> Response:
    entry, part = await _named_part(visit)
    if part.reference.kind not in (entry_pb2.CONTENT_KIND_TEXT, entry_pb2.CONTENT_KIND_JSON):
        raise Missing("That part is not a large text.")
    offset = visit.number("offset")
    data = await excerpts.beginning(_chunks(visit, part, offset))
    clip = excerpts.cut(data, visit.path, part.reference.size_bytes, offset, shown_as=entries.format_of(entry, part))
    return await visit.show("clip.html", clip=clip)


async def part_download(visit: Visit) -> Response:
    entry, part = await _named_part(visit)
    media = part.reference if part.HasField("reference") else part.media
    name = media.file_name or f"entry-{entry.position}{'' if media.media_type else '.txt'}"
    if part.HasField("reference"):
        return await download(_chunks(visit, part, 0, DOWNLOAD_SECONDS), name, media.media_type)
    return await download(part.media.data or (part.text or part.json).encode(), name, media.media_type)


async def _named_part(visit: Visit) -> tuple[Entry, Part]:
    """By checkpoint, which names the same entry whatever is rewound."""
    request = ListEntriesRequest(
        session_id=visit.id("session"), checkpoint_id=visit.id("checkpoint"), newest_first=True, page_size=1
    )
    for entry in (await visit.client.history.ListEntries(request)).entries:
        if visit.number("part") < len(entry.parts):
            return entry, entry.parts[visit.number("part")]
    raise Missing("The entry has no such part.")


async def _chunks(visit: Visit, part: Part, offset: int, seconds: float | None = None) -> AsyncGenerator[bytes]:
    request = ReadContentRequest(session_id=visit.id("session"), content_id=part.reference.content_id, offset=offset)
    stream = cast("AsyncGenerator[Any]", visit.client.history.ReadContent(request, timeout=seconds))
    async with aclosing(stream):
        async for response in stream:
            yield response.data


ROUTES = [
    page("/sessions/{session}/entries/{checkpoint}/parts/{part}", text_part),
    page("/sessions/{session}/entries/{checkpoint}/parts/{part}/download", part_download),
]
