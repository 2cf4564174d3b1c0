"""Renders a transcript as model input, loading only the entries that can be used, from the checkpoint backwards."""

import asyncio
from dataclasses import dataclass, replace

from wakeline._entry_text_and_media import inline_content
from wakeline.history.v1 import entry_pb2
from wakeline.history.v1.entry_pb2 import Entry
from wakeline.history.v1.service_pb2 import RenderContextRequest
from wakeline_chassis.call_admission import Hold
from wakeline_chassis.database.database import Database
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.identity.caller import Caller
from wakeline_chassis.paging import MAX_PAGE_SIZE
from wakeline_session_history.domain.errors import SessionNotFound
from wakeline_session_history.domain.large_content import TEXT_KINDS, ContentId
from wakeline_session_history.domain.rendering.budget import Rendering, render_to_fit
from wakeline_session_history.domain.rendering.normalize import Normalizer
from wakeline_session_history.domain.rendering.transcript_window import (
    MAX_BYTES,
    MAX_EARLIER_INSTRUCTIONS,
    Limits,
    Window,
    can_begin,
    summary_end,
)
from wakeline_session_history.domain.segment_tree import Checkpoint
from wakeline_session_history.domain.session import Session
from wakeline_session_history.store import entries, segments, sessions
from wakeline_session_history.usecases import checkpoints, read
from wakeline_session_history.usecases.render_cache import CachedRendering, RenderCache

# This also counts content that is loaded but not rendered, such as tool traces and another model's thinking.
_MAX_LOADED_BYTES = 2 * MAX_BYTES
# Of the parts that are stored encoded, only a seal or a media's URL is ever rendered.
_MAX_URL_PART_BYTES = 2**15
# Extending a cached rendering of up to this size takes about as long as handing it to a thread.
_MAX_QUICK_BYTES = 2**19
_UNCOUNTED = (entry_pb2.ENTRY_KIND_THINKING, entry_pb2.ENTRY_KIND_OPAQUE, entry_pb2.ENTRY_KIND_SUMMARY)


async def render(
    database: Database, cache: RenderCache, caller: Caller, request: RenderContextRequest, hold: Hold
) -> tuple[Checkpoint, Rendering]:
    cached: CachedRendering | None = None

    async def load(tx: Transaction) -> tuple[_WindowLoader, Window, Normalizer | None]:
        nonlocal cached
        session = await sessions.get(tx, request.session_id)
        end = await checkpoints.resolve(tx, session, request.checkpoint_id)
        loader = _WindowLoader(tx, session, end, Limits.of(request), hold)
        cached = cached or cache.pop(caller.tenant, request)
        if cached and (window := await loader.window_after(cached)):
            return loader, window, cached.normalizer
        loader = replace(loader, loaded_bytes=0)
        return loader, await loader.window(), None

    # Loading a whole window is too costly to risk doing it twice.
    run = database.run_optimistically if cache.has(caller.tenant, request) else database.run
    loader, window, previous = await run(caller, load)
    if previous and not request.max_bytes and loader.loaded_bytes <= _MAX_QUICK_BYTES:
        rendering = render_to_fit(window, request, previous)
    else:
        # Rendering a large context is slow, so it runs in a thread to keep the event loop responsive.
        rendering = await asyncio.to_thread(render_to_fit, window, request, previous)
    if rendering.normalizer and window.entries and not window.drops_oldest:
        cache.put(caller.tenant, request, CachedRendering(loader.end, rendering.normalizer, loader.loaded_bytes))
    return loader.end, rendering


@dataclass(slots=True)
class _WindowLoader:
    tx: Transaction
    session: Session
    end: Checkpoint
    limits: Limits
    hold: Hold
    loaded_bytes: int = 0

    async def window(self) -> Window:
        summary = None
        if position := (await checkpoints.head_at(self.tx, self.session, self.end)).summary_position:
            (summary,) = await read.between(self.tx, self.session, self.end, position, position)
            await self._load_large_parts(summary)
        latest = await self._latest(max(summary_end(summary), self.end.position - self.limits.entries) + 1)
        return Window(await self._instructions(self.end.position - len(latest)), summary, latest)

    async def window_after(self, cached: CachedRendering) -> Window | None:
        """Extends a cached window by at most a page. Returns None unless the result must equal that of `window`."""
        earlier, first, last = cached.normalizer.window, cached.end.position, self.end.position
        follows = cached.end.segment_id == self.end.segment_id and first <= last < first + MAX_PAGE_SIZE
        if not follows or last - earlier.summarized > self.limits.entries:
            return None
        overlap, *added = await read.between(self.tx, self.session, self.end, first, last)
        # After a restore of the database, a checkpoint may name another entry than it did.
        known = earlier.entries[-1]
        is_same = (overlap.entry_id, overlap.create_time) == (known.entry_id, known.create_time)
        changes_earlier = any(e.kind == entry_pb2.ENTRY_KIND_SUMMARY or e.replaced_positions for e in added)
        if not is_same or len(added) < last - first or changes_earlier:
            return None
        self.hold(cached.loaded_bytes)
        self.loaded_bytes = cached.loaded_bytes
        for entry in added:
            await self._load_large_parts(entry)
            if self.loaded_bytes > self.limits.total_bytes:
                return None
        return replace(earlier, entries=[*earlier.entries, *added])

    async def _latest(self, first: int) -> list[Entry]:
        taken: list[Entry] = []
        text_bytes = 0
        while (last := self.end.position - len(taken)) >= first:
            low = max(first, last - MAX_PAGE_SIZE + 1)
            for entry in await read.between(self.tx, self.session, self.end, low, last, newest_first=True):
                is_enough = text_bytes > self.limits.total_bytes and can_begin(taken[-1], after=entry)
                if is_enough or self.loaded_bytes > _MAX_LOADED_BYTES:
                    return taken[::-1]
                await self._load_large_parts(entry)
                taken.append(entry)
                if entry.kind not in _UNCOUNTED:
                    text_bytes += min(sum(len(p.text or p.json) for p in entry.parts), self.limits.for_text_of(entry))
        return taken[::-1]

    async def _instructions(self, last: int) -> list[Entry]:
        if not last:
            return []
        ranges = (await segments.path(self.tx, self.session, self.end)).between(1, last)
        found = await entries.instructions(self.tx, ranges, limit=MAX_EARLIER_INSTRUCTIONS, max_bytes=MAX_BYTES)
        # Erasure may have taken some meanwhile, which leaves no gap to notice. Then the session is gone too.
        await sessions.get(self.tx, self.session.session_id)
        ceiling = self.loaded_bytes + MAX_BYTES
        for index, entry in enumerate(found):
            if self.loaded_bytes > ceiling:
                return list(reversed(found[:index]))
            await self._load_large_parts(entry)
        return list(reversed(found))

    async def _load_large_parts(self, entry: Entry) -> None:
        """Loads what can be rendered of an entry's large parts. Any other part stays a reference."""
        self.hold(entry.ByteSize())
        is_thinking = entry.kind == entry_pb2.ENTRY_KIND_THINKING
        for part in entry.parts:
            if not part.HasField("reference") or entry.kind == entry_pb2.ENTRY_KIND_OPAQUE:
                continue
            kind, size = part.reference.kind, part.reference.size_bytes
            if kind in TEXT_KINDS and not is_thinking:
                size = min(size, self.limits.for_text_of(entry))
            elif size > self.limits.text_bytes or (
                kind == entry_pb2.CONTENT_KIND_PART and not is_thinking and size > _MAX_URL_PART_BYTES
            ):
                continue
            self.hold(size)
            content = await entries.read_content_prefix(self.tx, ContentId.parse(part.reference.content_id), size)
            if len(content) < size:
                raise SessionNotFound
            inline_content(part, content)
        self.loaded_bytes += entry.ByteSize()
