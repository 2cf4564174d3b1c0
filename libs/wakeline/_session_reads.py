"""Reads sessions from session history: follows pages, fetches large content, and reconnects broken streams."""

import copy
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from wakeline._entry_text_and_media import inline_content
from wakeline._errors import DeadlineExceeded, NotFound, WakelineError
from wakeline._sans_io import Backoff, Emit, Plan, Stream, call, read_stream
from wakeline.history.v1 import service_pb2 as pb
from wakeline.history.v1.entry_pb2 import Entry, Part
from wakeline.history.v1.rendering_pb2 import RenderingNote
from wakeline.history.v1.session_pb2 import Session

PAGE_SIZE = 1000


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
