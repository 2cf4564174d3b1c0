"""A `Session` for the OpenAI Agents SDK that stores its items in Wakeline. It needs the package `openai-agents`."""

import asyncio
import contextlib
import copy
import uuid
from types import SimpleNamespace
from typing import Any

from agents import SessionSettings, TResponseInputItem

from wakeline import _sans_io, _session_reads
from wakeline._client import AsyncClient, Client
from wakeline._entry_text_and_media import batches
from wakeline._errors import Aborted, AlreadyExists, NotFound
from wakeline._sans_io import Emit, Plan, call
from wakeline._session_reads import PAGE_SIZE
from wakeline.adapters._responses_items import UnfetchedPart, to_entry, to_item
from wakeline.history.v1 import service_pb2 as pb
from wakeline.history.v1.entry_pb2 import Entry

__all__ = ["WakelineSession"]

_MAX_POP_ATTEMPTS = 100
# About as many entries as one turn adds, which is the first page size when the transcript is cached.
_NEW_ENTRIES_PAGE_SIZE = 20


class WakelineSession:
    """Keeps a runner's items in a Wakeline session, which the first write creates.

    `pop_item` and `clear_session` rewind the session. `ListEarlierHeads` finds what they removed.
    """

    def __init__(
        self, session_id: str, client: AsyncClient | Client, *, session_settings: SessionSettings | None = None
    ) -> None:
        """Opens a session. An `AsyncClient` is faster, but only a `Client` works with `Runner.run_sync`."""
        self.session_id = session_id
        self.session_settings = session_settings
        self._client = client
        # The transcript from the last full read. The list is replaced and never mutated, because reads may overlap.
        self._cached: list[Entry] = []

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        """Returns the latest items, oldest first, exactly as they were added. Later reads fetch only new entries."""
        if limit is None and self.session_settings:
            limit = self.session_settings.limit
        (items,) = await self._run(self._items(limit))
        return list(items)

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        """Appends items. Each batch of up to 1,000 items and 36 MiB is atomic, and more are sent as several batches."""
        await self._run(self._add([to_entry(item) for item in items]))

    async def pop_item(self) -> TResponseInputItem | None:
        popped = await self._run(self._pop())
        return popped[0] if popped else None

    async def clear_session(self) -> None:
        await self._run(self._clear())

    async def _run(self, plan: Plan[Any, None]) -> list[Any]:
        client = self._client
        if isinstance(client, Client):
            return await asyncio.to_thread(list, _sans_io.run(client.history, plan))
        methods = SimpleNamespace(**vars(client.history) | {"AppendEntries": client.append})
        return [result async for result in _sans_io.run_async(methods, plan)]

    def _items(self, limit: int | None) -> Plan[Any, None]:
        try:
            if limit is None:
                self._cached = yield from self._read_transcript()
                items = yield from self._as_items(self._cached)
            else:
                _, latest = yield from self._read_latest(limit)
                items = [item for _, item in reversed(latest)]
        except NotFound:
            self._cached, items = [], []
        yield Emit([items])

    def _read_transcript(self) -> Plan[Any, list[Entry]]:
        """Reads the transcript backwards until it reaches a cached entry, and takes the earlier ones from the cache."""
        cached, new = self._cached, list[Entry]()
        request = pb.ListEntriesRequest(session_id=self.session_id, newest_first=True)
        while True:
            request.page_size = _NEW_ENTRIES_PAGE_SIZE if cached and not new else PAGE_SIZE
            page = yield from call("ListEntries", request)
            for entry in page.entries:
                # Compare whole entries, because a restored database can reuse checkpoint ids.
                if entry.position <= len(cached) and cached[entry.position - 1] == entry:
                    return cached[: entry.position] + new[::-1]
                new.append(entry)
            if not page.next_page_token:
                return new[::-1]
            request.page_token = page.next_page_token

    def _read_latest(self, limit: int) -> Plan[Any, tuple[str, list[tuple[int, Any]]]]:
        """Returns the head's checkpoint id, and the latest items with their positions, newest first."""
        head, found = "", list[tuple[int, Any]]()
        request = pb.ListEntriesRequest(session_id=self.session_id, newest_first=True)
        while len(found) < limit:
            request.page_size = min(limit - len(found), PAGE_SIZE)
            page = yield from call("ListEntries", request)
            for entry in page.entries:
                head = head or entry.checkpoint_id
                found += [(entry.position, item) for item in (yield from self._as_items([entry]))]
            if not page.next_page_token:
                break
            request.page_token = page.next_page_token
        return head, found

    def _as_items(self, entries: list[Entry]) -> Plan[Any, list[Any]]:
        items = []
        for entry in entries:
            try:
                items.append(to_item(entry))
            except UnfetchedPart:
                whole = copy.copy(entry)
                yield from _session_reads.fetch_content(self.session_id, whole.parts)
                items.append(to_item(whole))
        return [item for item in items if item is not None]

    def _add(self, entries: list[Entry]) -> Plan[Any, None]:
        for batch in batches(entries):
            request = pb.AppendEntriesRequest(session_id=self.session_id, entries=batch)
            try:
                yield from call("AppendEntries", request)
            except NotFound:
                # Another writer may create it first, with settings of its own.
                with contextlib.suppress(AlreadyExists):
                    yield from call("CreateSession", pb.CreateSessionRequest(session_id=self.session_id))
                yield from call("AppendEntries", request)

    def _pop(self) -> Plan[Any, None]:
        for attempt in range(1, _MAX_POP_ATTEMPTS + 1):
            try:
                head, found = yield from self._read_latest(1)
            except NotFound:
                return
            if not found:
                return
            ((position, item),) = found
            try:
                yield from self._rewind(position - 1, expected=head)
            except Aborted:
                # Another writer moved the head, and this is no longer the newest item.
                if attempt == _MAX_POP_ATTEMPTS:
                    raise
            else:
                yield Emit([item])
                return

    def _clear(self) -> Plan[Any, None]:
        with contextlib.suppress(NotFound):
            yield from self._rewind(0)

    def _rewind(self, position: int, expected: str = "") -> Plan[Any, None]:
        request = pb.RewindSessionRequest(
            session_id=self.session_id, request_id=uuid.uuid4().hex, position=position, expected_checkpoint_id=expected
        )
        yield from call("RewindSession", request)
