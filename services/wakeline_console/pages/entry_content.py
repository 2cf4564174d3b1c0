"""Serves an entry's large or binary parts, which are not shown inline, as excerpts or downloads."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any, cast

from starlette.responses import Response

from wakeline.history.v1 import entry_pb2
from wakeline.history.v1.entry_pb2 import Entry, Part
from wakeline.history.v1.service_pb2 import ListEntriesRequest, ReadContentRequest
from wakeline_console.views import entries, excerpts
from wakeline_console.web.errors import PageNotFound
from wakeline_console.web.file_responses import DOWNLOAD_SECONDS, download
from wakeline_console.web.request_context import RequestContext
from wakeline_console.web.routing import page


async def text_part(ctx: RequestContext) -> Response:
    entry, part = await _get_part(ctx)
    if part.reference.kind not in (entry_pb2.CONTENT_KIND_TEXT, entry_pb2.CONTENT_KIND_JSON):
        raise PageNotFound("That part is not a large text.")
    offset = ctx.number("offset")
    data = await excerpts.beginning(_chunks(ctx, part, offset))
    excerpt = excerpts.cut(data, ctx.path, part.reference.size_bytes, offset, shown_as=entries.format_of(entry, part))
    return await ctx.render_page("excerpt.html", excerpt=excerpt)


async def part_download(ctx: RequestContext) -> Response:
    entry, part = await _get_part(ctx)
    media = part.reference if part.HasField("reference") else part.media
    name = media.file_name or f"entry-{entry.position}{'' if media.media_type else '.txt'}"
    if part.HasField("reference"):
        return await download(_chunks(ctx, part, 0, DOWNLOAD_SECONDS), name, media.media_type)
    return await download(part.media.data or (part.text or part.json).encode(), name, media.media_type)


async def _get_part(ctx: RequestContext) -> tuple[Entry, Part]:
    """Returns the entry and part that the URL names. The URL uses a checkpoint, which a rewind does not change."""
    request = ListEntriesRequest(
        session_id=ctx.path_id("session"), checkpoint_id=ctx.path_id("checkpoint"), newest_first=True, page_size=1
    )
    for entry in (await ctx.client.history.ListEntries(request)).entries:
        if ctx.number("part") < len(entry.parts):
            return entry, entry.parts[ctx.number("part")]
    raise PageNotFound("The entry has no such part.")


async def _chunks(ctx: RequestContext, part: Part, offset: int, seconds: float | None = None) -> AsyncGenerator[bytes]:
    request = ReadContentRequest(session_id=ctx.path_id("session"), content_id=part.reference.content_id, offset=offset)
    stream = cast("AsyncGenerator[Any]", ctx.client.history.ReadContent(request, timeout=seconds))
    async with aclosing(stream):
        async for response in stream:
            yield response.data


ROUTES = [
    page("/sessions/{session}/entries/{checkpoint}/parts/{part}", text_part),
    page("/sessions/{session}/entries/{checkpoint}/parts/{part}/download", part_download),
]
