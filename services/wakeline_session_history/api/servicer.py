"""`SessionHistoryService`."""

from collections.abc import AsyncIterator
from dataclasses import dataclass

from wakeline.history.v1 import service_pb2 as pb
from wakeline.history.v1 import session_pb2
from wakeline_chassis.database.database import Database
from wakeline_chassis.identity.caller import Caller
from wakeline_chassis.paging import Cursor
from wakeline_chassis.times import timestamp
from wakeline_session_history.domain.entries import accept
from wakeline_session_history.domain.session import Session
from wakeline_session_history.store import entries
from wakeline_session_history.store.sessions import sessions
from wakeline_session_history.usecases.append import append
from wakeline_session_history.usecases.create import create
from wakeline_session_history.usecases.read_content import read_chunk

SERVICE = pb.DESCRIPTOR.services_by_name["SessionHistoryService"]


@dataclass(frozen=True)
class SessionHistoryServicer:
    database: Database

    async def CreateSession(self, request: pb.CreateSessionRequest, caller: Caller) -> pb.CreateSessionResponse:
        async with self.database.transaction(caller) as tx:
            return pb.CreateSessionResponse(session=_session(await create(tx, request)))

    async def GetSession(self, request: pb.GetSessionRequest, caller: Caller) -> pb.GetSessionResponse:
        async with self.database.transaction(caller) as tx:
            return pb.GetSessionResponse(session=_session(await sessions.get(tx, session_id=request.session_id)))

    async def AppendEntries(self, request: pb.AppendEntriesRequest, caller: Caller) -> pb.AppendEntriesResponse:
        new = accept(request.entries)
        expected = request.expected_head_position if request.HasField("expected_head_position") else None
        async with self.database.transaction(caller) as tx:
            appended = await append(tx, request.session_id, new, expected)
        return pb.AppendEntriesResponse(head_position=appended.head_position, checkpoint_id=appended.checkpoint_id)

    async def ListEntries(self, request: pb.ListEntriesRequest, caller: Caller) -> pb.ListEntriesResponse:
        cursor = Cursor(request, caller.tenant)
        async with self.database.transaction(caller) as tx:
            session = await sessions.get(tx, session_id=request.session_id)
            page = await entries.page(tx, session, cursor, start=request.start_position, backwards=request.newest_first)
        return pb.ListEntriesResponse(entries=page.items, next_page_token=page.next_token)

    async def ReadContent(
        self, request: pb.ReadContentRequest, caller: Caller
    ) -> AsyncIterator[pb.ReadContentResponse]:
        offset = request.offset
        while True:
            # A transaction for each chunk, so that a slow reader holds no connection.
            async with self.database.transaction(caller) as tx:
                data = await read_chunk(tx, request.session_id, request.content_id, offset)
            if not data:
                return
            yield pb.ReadContentResponse(offset=offset, data=data)
            offset += len(data)


def _session(session: Session) -> session_pb2.Session:
    return session_pb2.Session(
        session_id=session.session_id,
        owner=session.owner,
        name=session.name,
        settings=session.settings,
        labels=session.labels,
        head_position=session.head_position,
        create_time=timestamp(session.create_time),
        update_time=timestamp(session.update_time),
    )
