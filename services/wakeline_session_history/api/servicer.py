"""Implements the RPCs of `SessionHistoryService`."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field

from wakeline.history.v1 import service_pb2 as pb
from wakeline_chassis.call_admission import Admission
from wakeline_chassis.database.database import Database
from wakeline_chassis.database.group_commit import GroupCommit
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.errors import DomainError, InvalidArgument, Overloaded, Unavailable
from wakeline_chassis.identity.caller import Caller, Role
from wakeline_chassis.paging import Cursor
from wakeline_chassis.stream_wakeups import ChangeNotifier
from wakeline_session_history.domain import state_rules
from wakeline_session_history.domain.append_rules import bind, validate
from wakeline_session_history.domain.large_content import split_into_chunks
from wakeline_session_history.domain.segment_tree import Checkpoint
from wakeline_session_history.store import run_entries, sessions, shared_state
from wakeline_session_history.usecases import create_and_fork, read, read_state, update_and_rewind
from wakeline_session_history.usecases.append import Append
from wakeline_session_history.usecases.delete_session import delete
from wakeline_session_history.usecases.render import render
from wakeline_session_history.usecases.render_cache import RenderCache
from wakeline_session_history.usecases.watch import watch

SERVICE = pb.DESCRIPTOR.services_by_name["SessionHistoryService"]


@dataclass(frozen=True)
class SessionHistoryServicer:
    database: Database
    appends: GroupCommit[Append, Checkpoint]
    changes: ChangeNotifier
    admission: Admission
    append_alone: Callable[[Transaction, Append], Awaitable[Checkpoint]]
    renderings: RenderCache = field(default_factory=RenderCache)

    async def CreateSession(self, request: pb.CreateSessionRequest, caller: Caller) -> pb.CreateSessionResponse:
        async with self.database.transaction(caller) as tx:
            return pb.CreateSessionResponse(session=await create_and_fork.create(tx, request))

    async def ForkSession(self, request: pb.ForkSessionRequest, caller: Caller) -> pb.ForkSessionResponse:
        return pb.ForkSessionResponse(
            session=await self.database.run_optimistically(caller, create_and_fork.fork, request)
        )

    async def GetSession(self, request: pb.GetSessionRequest, caller: Caller) -> pb.GetSessionResponse:
        session = await self.database.run_optimistically(caller, sessions.get, request.session_id)
        is_anothers = bool(caller.user_other_than(session.owner))
        return pb.GetSessionResponse(session=session.message(), of_another_user=is_anothers)

    async def LoadSession(self, request: pb.LoadSessionRequest, caller: Caller) -> pb.LoadSessionResponse:
        return await self.database.run_optimistically(caller, read_state.load_session, request)

    async def ListSessions(self, request: pb.ListSessionsRequest, caller: Caller) -> pb.ListSessionsResponse:
        async with self.database.transaction(caller) as tx:
            page = await sessions.newest_first(tx, request, Cursor(request, caller.tenant))
        listed = [session.message() for session in page.items]
        return pb.ListSessionsResponse(sessions=listed, next_page_token=page.next_token)

    async def UpdateSession(self, request: pb.UpdateSessionRequest, caller: Caller) -> pb.UpdateSessionResponse:
        async with self.database.transaction(caller) as tx:
            return pb.UpdateSessionResponse(session=await update_and_rewind.update(tx, request))

    async def RewindSession(self, request: pb.RewindSessionRequest, caller: Caller) -> pb.RewindSessionResponse:
        async with self.database.transaction(caller) as tx:
            session = await update_and_rewind.rewind(tx, request)
        self.changes.announce(caller.tenant, request.session_id)
        return pb.RewindSessionResponse(session=session)

    async def ListEarlierHeads(
        self, request: pb.ListEarlierHeadsRequest, caller: Caller
    ) -> pb.ListEarlierHeadsResponse:
        async with self.database.transaction(caller) as tx:
            return await update_and_rewind.list_earlier_heads(tx, request)

    async def DeleteSession(self, request: pb.DeleteSessionRequest, caller: Caller) -> pb.DeleteSessionResponse:
        async with self.database.transaction(caller) as tx:
            await delete(tx, request.session_id, request.etag)
        self.changes.announce(caller.tenant, request.session_id)
        return pb.DeleteSessionResponse()

    async def AppendEntries(self, request: pb.AppendEntriesRequest, caller: Caller) -> pb.AppendEntriesResponse:
        return await self._append(_accepted(request, caller))

    async def BatchAppendEntries(
        self, request: pb.BatchAppendEntriesRequest, caller: Caller
    ) -> pb.BatchAppendEntriesResponse:
        self.admission.charge(caller.tenant, len(request.requests) - 1)
        accepted = [_accepted(each, caller) for each in request.requests]
        response = pb.BatchAppendEntriesResponse()
        for outcome in await asyncio.gather(*map(self._append, accepted), return_exceptions=True):
            if not isinstance(outcome, BaseException):
                response.outcomes.add(response=outcome)
            elif isinstance(outcome, DomainError) and not isinstance(outcome, Unavailable | Overloaded):
                response.outcomes.add(reason=outcome.reason)
            else:
                raise outcome
        return response

    async def ListEntries(self, request: pb.ListEntriesRequest, caller: Caller) -> bytes:
        return await self.database.run_optimistically(caller, read.list_entries, request)

    async def ListState(self, request: pb.ListStateRequest, caller: Caller) -> pb.ListStateResponse:
        async with self.database.transaction(caller) as tx:
            page = await read_state.list_state(tx, request)
        return pb.ListStateResponse(state=page.items, next_page_token=page.next_token)

    async def ListSharedState(self, request: pb.ListSharedStateRequest, caller: Caller) -> pb.ListSharedStateResponse:
        async with self.database.transaction(caller) as tx:
            page = await shared_state.page(tx, request.owner or caller.user, request.app, Cursor(request, tx.tenant))
        return pb.ListSharedStateResponse(shared_state=page.items, next_page_token=page.next_token)

    async def ListRunEntries(self, request: pb.ListRunEntriesRequest, caller: Caller) -> pb.ListRunEntriesResponse:
        async with self.database.transaction(caller) as tx:
            page = await run_entries.page(tx, request.run_id, Cursor(request, tx.tenant))
        return pb.ListRunEntriesResponse(sessions=page.items, next_page_token=page.next_token)

    async def ReadContent(
        self, request: pb.ReadContentRequest, caller: Caller
    ) -> AsyncIterator[pb.ReadContentResponse]:
        offset = request.offset
        while True:
            # Each chunk has its own transaction, so that a slow reader holds no database connection.
            async with self.database.transaction(caller) as tx:
                data = await read.read_chunk(tx, request.session_id, request.content_id, offset)
            if not data:
                return
            yield pb.ReadContentResponse(offset=offset, data=data)
            offset += len(data)

    def WatchSession(self, request: pb.WatchSessionRequest, caller: Caller) -> AsyncIterator[pb.WatchSessionResponse]:
        return watch(self.database, self.changes, caller, request)

    async def RenderContext(
        self, request: pb.RenderContextRequest, caller: Caller
    ) -> AsyncIterator[pb.RenderContextResponse]:
        with self.admission.reserve_bytes(caller.tenant) as hold:
            checkpoint, rendering = await render(self.database, self.renderings, caller, request, hold)
            response = pb.RenderContextResponse(checkpoint_id=str(checkpoint), notes=rendering.notes)
            for _, piece in split_into_chunks(rendering.json, is_text=True):
                response.json = piece.decode()
                yield response
                response = pb.RenderContextResponse()

    async def _append(self, append: Append) -> pb.AppendEntriesResponse:
        if append.can_join_a_group:
            size = append.size_bytes + sum(len(each.value) for each in append.state)
            head = await self.appends.submit(append.caller.tenant, append, size=size)
        else:
            head = await self.database.run_optimistically(append.caller, self.append_alone, append)
        self.changes.announce(append.caller.tenant, append.session_id)
        response = pb.AppendEntriesResponse(head_position=head.position, checkpoint_id=str(head))
        if append.expected_revision:
            positions = range(head.position - len(append.entries) + 1, head.position + 1)
            response.checkpoint_ids.extend(str(head._replace(position=position)) for position in positions)
        return response


def _accepted(request: pb.AppendEntriesRequest, caller: Caller) -> Append:
    if not (request.entries or (request.state and request.expected_revision)):
        raise InvalidArgument({"entries": "is required, unless there are both state and expected_revision"})
    state_rules.validate(request.state, request.shared_state)
    expected = request.expected_head_position if request.HasField("expected_head_position") else None
    # The runtime writes an input long after its sender's call has ended, so it has to name the sender.
    entries = validate(request.entries, may_name_writer=caller.role is Role.PLATFORM)
    branch_from = request.branch_from_checkpoint_id or request.branch_from_position
    return Append(
        caller,
        request.session_id,
        bind(entries, [*request.state, *request.shared_state]),
        expected,
        request.expected_checkpoint_id,
        request.expected_revision,
        request.state,
        request.shared_state,
        branch_from if request.HasField("branch_from") else None,
    )
