"""A `Session` for the OpenAI Agents SDK that stores its items in Wakeline. It needs the extra `openai-agents`."""

import contextlib
import copy
import uuid
from typing import Any, cast

from agents import SessionSettings, TResponseInputItem

from wakeline import _session_reads
from wakeline._client import AsyncClient, Client
from wakeline._entry_text_and_media import batches
from wakeline._errors import Aborted, AlreadyExists, NotFound
from wakeline._sans_io import Plan, call
from wakeline._session_reads import PAGE_SIZE
from wakeline.adapters._connection import Connection, current_run_id
from wakeline.adapters._responses_items import UnfetchedPart, to_entry, to_item
from wakeline.adapters._session_mirror import User, owner_of
from wakeline.history.v1 import service_pb2 as pb
from wakeline.history.v1.entry_pb2 import Entry

__all__ = ["WakelineSession"]

_MAX_POP_ATTEMPTS = 100


class WakelineSession:
    """Keeps a runner's items in a Wakeline session, which the first write creates.

    `pop_item` and `clear_session` rewind the session. `ListEarlierHeads` finds what they removed.
    """

    def __init__(
        self,
        session_id: str,
        client: AsyncClient | Client,
        *,
        user: User = None,
        session_settings: SessionSettings | None = None,
    ) -> None:
        """Opens a session. An `AsyncClient` is faster, but only a `Client` works with `Runner.run_sync`.

        With `user`, the session belongs to that end user, and another user's session is treated as missing.
        """
        self.session_id = session_id
        self.session_settings = session_settings
        self._connection = Connection(client)
        self._owner = owner_of(user)
        self._is_owner_checked = not self._owner
        # The transcript from the last full read. The list is replaced and never mutated, because reads may overlap.
        self._cached: list[Entry] = []

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        """Returns the latest items, oldest first, exactly as they were added. Later reads fetch only new entries."""
        if limit is None and self.session_settings:
            limit = self.session_settings.limit
        return await self._connection.run_async(self._items(limit))

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        """Appends items. Each batch of up to 1,000 items and 36 MiB is atomic, and more are sent as several batches."""
        entries, run_id = [to_entry(item) for item in items], current_run_id()
        for entry in entries:
            entry.run_id = run_id
        await self._connection.run_async(self._add(entries))

    async def pop_item(self) -> TResponseInputItem | None:
        return await self._connection.run_async(self._pop())

    async def clear_session(self) -> None:
        await self._connection.run_async(self._clear())

    def _check_owner(self) -> Plan[Any, None]:
        """Raises `NotFound` unless the end user owns the session. A service's token may reach other users' too."""
        if not self._is_owner_checked:
            yield from call("LoadSession", pb.LoadSessionRequest(session_id=self.session_id, owner=self._owner))
            self._is_owner_checked = True

    def _items(self, limit: int | None) -> Plan[Any, list[TResponseInputItem]]:
        try:
            yield from self._check_owner()
            if limit is not None:
                _, latest = yield from self._read_latest(limit)
                return [item for _, item in reversed(latest)]
            cached = self._cached
            shared, new = yield from _session_reads.entries_after_known(self.session_id, cached)
            self._cached = entries = cached[:shared] + new
            return (yield from self._as_items(entries))
        except NotFound:
            self._cached = []
            return []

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
                yield from self._check_owner()
                yield from call("AppendEntries", request)
            except NotFound:
                # Another writer may create it first, with settings of its own.
                with contextlib.suppress(AlreadyExists):
                    yield from call(
                        "CreateSession", pb.CreateSessionRequest(session_id=self.session_id, owner=self._owner)
                    )
                yield from self._check_owner()
                yield from call("AppendEntries", request)

    def _pop(self) -> Plan[Any, TResponseInputItem | None]:
        for attempt in range(1, _MAX_POP_ATTEMPTS + 1):
            try:
                yield from self._check_owner()
                head, found = yield from self._read_latest(1)
            except NotFound:
                break
            if not found:
                break
            ((position, item),) = found
            try:
                yield from self._rewind(position - 1, expected=head)
            except Aborted:
                # Another writer moved the head, and this is no longer the newest item.
                if attempt == _MAX_POP_ATTEMPTS:
                    raise
            else:
                return cast("TResponseInputItem", item)
        return None

    def _clear(self) -> Plan[Any, None]:
        with contextlib.suppress(NotFound):
            yield from self._check_owner()
            yield from self._rewind(0)

    def _rewind(self, position: int, expected: str = "") -> Plan[Any, None]:
        request = pb.RewindSessionRequest(
            session_id=self.session_id, request_id=uuid.uuid4().hex, position=position, expected_checkpoint_id=expected
        )
        yield from call("RewindSession", request)
