"""Reads sessions from session history: follows pages, fetches large content, and reconnects broken streams."""

import copy
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from wakeline._entry_text_and_media import inline_content
from wakeline._errors import DeadlineExceeded, NotFound, WakelineError
from wakeline._sans_io import Backoff, Emit, Plan, Stream, call, read_stream
from wakeline.history.v1 import service_pb2 as pb
from wakeline.history.v1.entry_pb2 import Entry, Part
from wakeline.history.v1.rendering_pb2 import RenderingNote
from wakeline.history.v1.session_pb2 import Session
from wakeline.history.v1.state_pb2 import SharedStateValue, StateValue

PAGE_SIZE = 1000

# About as many entries as one turn adds, which is the first page size when a transcript is already known.
_NEW_ENTRIES_PAGE_SIZE = 20


@dataclass(frozen=True, slots=True)
class Context:
    """A session rendered as a model's input."""

    json: str
    """A JSON object whose fields go into the provider's request."""
    checkpoint_id: str
    """The checkpoint that was rendered. The same request with this checkpoint gives the same bytes again."""
    notes: Sequence[RenderingNote]
    """The changes that rendering made: content that it added, truncated, omitted or rewrote."""

    def arguments(self) -> dict[str, Any]:
        """Returns keyword arguments for a provider's SDK: `create(model=..., **context.arguments())`."""
        return dict(json.loads(self.json))


def sessions(request: pb.ListSessionsRequest) -> Plan[Session, None]:
    request = copy.copy(request)
    while True:
        page = yield from call("ListSessions", request)
        yield Emit(page.sessions)
        if not page.next_page_token:
            return
        request.page_token = page.next_page_token


def entries(request: pb.ListEntriesRequest, limit: int | None) -> Plan[Entry, None]:
    while limit is None or limit > 0:
        request.page_size = min(limit or PAGE_SIZE, PAGE_SIZE)
        page = yield from call("ListEntries", request)
        ready: list[Entry] = []
        for entry in page.entries:
            if any(part.HasField("reference") for part in entry.parts):
                # Fetch into a copy, one entry at a time, because one page may refer to gigabytes of content.
                whole = copy.copy(entry)
                yield Emit(ready)
                yield from fetch_content(request.session_id, whole.parts)
                ready = [whole]
            else:
                ready.append(entry)
        yield Emit(ready)
        if not page.next_page_token:
            return
        request.page_token = page.next_page_token
        limit = limit and limit - len(page.entries)


def all_pages(method: str, request: Any, field: str) -> Plan[Any, list[Any]]:
    """Returns the items of every page of a list, which the responses hold in `field`."""
    request.page_size, items = PAGE_SIZE, list[Any]()
    while True:
        page = yield from call(method, request)
        items += getattr(page, field)
        if not page.next_page_token:
            return items
        request.page_token = page.next_page_token


def own_sessions(owner: str, labels: Mapping[str, str]) -> Plan[Any, list[Session]]:
    """Returns the sessions that have these labels and this owner, who by default is the calling user."""
    return all_pages(
        "ListSessions", pb.ListSessionsRequest(owner=owner, owned_by_caller=True, labels=labels), "sessions"
    )


def state(
    session_ids: Sequence[str], keys: Sequence[str] = (), *, key_prefix: str = "", checkpoint_id: str = ""
) -> Plan[Any, list[StateValue]]:
    values = []
    for some_ids in _slices(session_ids):
        for some_keys in _slices(keys) or [()]:
            request = pb.ListStateRequest(
                session_ids=some_ids, keys=some_keys, key_prefix=key_prefix, checkpoint_id=checkpoint_id
            )
            values += yield from all_pages("ListState", request, "state")
    return values


def shared_state(owner: str, app: str) -> Plan[Any, list[SharedStateValue]]:
    return all_pages("ListSharedState", pb.ListSharedStateRequest(owner=owner, app=app), "shared_state")


def entries_after_known(
    session_id: str, known: Sequence[Entry], checkpoint_id: str = ""
) -> Plan[Any, tuple[int, list[Entry]]]:
    """Reads a transcript backwards until it meets a known one. Returns how many entries they share, and the rest."""
    request = pb.ListEntriesRequest(session_id=session_id, checkpoint_id=checkpoint_id, newest_first=True)
    new: list[Entry] = []
    while True:
        request.page_size = _NEW_ENTRIES_PAGE_SIZE if known and not new else PAGE_SIZE
        page = yield from call("ListEntries", request)
        for entry in page.entries:
            if entry.position <= len(known) and is_same(entry, known[entry.position - 1]):
                return entry.position, new[::-1]
            new.append(entry)
        if not page.next_page_token:
            return 0, new[::-1]
        request.page_token = page.next_page_token


def is_same(read: Entry, known: Entry) -> bool:
    # A checkpoint id is not enough, because a restored database can give it out again.
    has_same_time = not known.HasField("create_time") or read.create_time == known.create_time
    return read.checkpoint_id == known.checkpoint_id and read.entry_id == known.entry_id and has_same_time


def fetch_content(session_id: str, parts: Iterable[Part]) -> Plan[Any, None]:
    for part in parts:
        if part.HasField("reference"):
            inline_content(part, (yield from _read_content(session_id, part.reference.content_id)))


def watch(session_id: str, after_position: int) -> Plan[pb.WatchSessionResponse, None]:
    request = pb.WatchSessionRequest(session_id=session_id, after_position=after_position)
    backoff, has_begun = Backoff(), False
    while True:
        stream, is_open = Stream("WatchSession", request), False
        try:
            while change := (yield stream):
                for entry in change.entries:
                    yield from fetch_content(session_id, entry.parts)
                if is_open or not has_begun:
                    yield Emit([change])
                if change.deleted:
                    return
                is_open = has_begun = True
                backoff.reset()
                request = _resume_request(session_id, change.checkpoint_id)
        except NotFound as error:
            if not (has_begun and error.reason == "SESSION_NOT_FOUND"):
                raise
            yield Emit([pb.WatchSessionResponse(deleted=True)])
            return
        except WakelineError as error:
            # A stream reaches its deadline whenever the watch lasts longer, which is not a failure.
            if not (is_open and isinstance(error, DeadlineExceeded)):
                yield backoff.next_pause(error)


def render(request: pb.RenderContextRequest) -> Plan[Context, None]:
    responses = yield from read_stream("RenderContext", request)
    first = responses[0]
    yield Emit([Context("".join(each.json for each in responses), first.checkpoint_id, list(first.notes))])


def _slices(ids: Sequence[str]) -> list[Sequence[str]]:
    return [ids[start : start + PAGE_SIZE] for start in range(0, len(ids), PAGE_SIZE)]


def _resume_request(session_id: str, checkpoint_id: str) -> pb.WatchSessionRequest:
    if not checkpoint_id:
        return pb.WatchSessionRequest(session_id=session_id)
    return pb.WatchSessionRequest(session_id=session_id, after_checkpoint_id=checkpoint_id)


def _read_content(session_id: str, content_id: str) -> Plan[Any, bytes]:
    content, backoff = bytearray(), Backoff()
    while True:
        request = pb.ReadContentRequest(session_id=session_id, content_id=content_id, offset=len(content))
        stream = Stream("ReadContent", request)
        try:
            while chunk := (yield stream):
                content += chunk.data
                backoff.reset()
            return bytes(content)
        except WakelineError as error:
            if not (isinstance(error, DeadlineExceeded) and len(content) > request.offset):
                yield backoff.next_pause(error)
