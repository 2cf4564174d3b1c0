"""Implements the RPCs of `RuntimeService`."""

from collections.abc import AsyncIterator
from contextlib import aclosing
from dataclasses import dataclass

import wakeline
from wakeline.runtime.v1 import execution_pb2
from wakeline.runtime.v1 import service_pb2 as pb
from wakeline_chassis.database.database import Database
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.errors import InvalidArgument
from wakeline_chassis.identity.caller import Caller
from wakeline_chassis.paging import Cursor
from wakeline_chassis.protobuf_conversion import timestamp
from wakeline_runtime.api import responses
from wakeline_runtime.config.agents_schema import Agents
from wakeline_runtime.executions import event_stream, permissions, resume_and_stop
from wakeline_runtime.executions.event_stream import Notifiers
from wakeline_runtime.executions.launch import Launcher
from wakeline_runtime.executions.read_turn_text import read_turn_text
from wakeline_runtime.executions.rebuild_request import rebuild_request
from wakeline_runtime.executions.wait_for_turn import TurnWaiter
from wakeline_runtime.store import queries, records, turns
from wakeline_runtime.store.queries import executions
from wakeline_runtime.store.records import READY, Execution

SERVICE = pb.DESCRIPTOR.services_by_name["RuntimeService"]
MAX_REQUEST_BYTES = 16 * 2**20

_LISTED_RUNS = 20
# A character takes at most four bytes, so a chunk has at most 1 MiB.
_CHUNK_CHARS = 2**18


@dataclass(frozen=True)
class RuntimeServicer:
    database: Database
    agents: Agents
    client: wakeline.AsyncClient
    launcher: Launcher
    notifiers: Notifiers
    public_url: str

    async def Launch(self, request: pb.LaunchRequest, caller: Caller) -> pb.LaunchResponse:
        if request.validate_only:
            await self.launcher.validate(caller, request)
            return pb.LaunchResponse()
        execution, run = await self.launcher.launch(caller, request)
        return pb.LaunchResponse(
            execution_id=execution.execution_id,
            session_id=execution.session_id,
            url=responses.url(self.public_url, execution.execution_id),
            start_time=timestamp(execution.create_time),
            run_id=run.run_id,
        )

    async def Resume(self, request: pb.ResumeRequest, caller: Caller) -> pb.ResumeResponse:
        return pb.ResumeResponse(run_id=(await self._resume(request, caller)).run_id)

    async def Run(self, request: pb.RunRequest, caller: Caller) -> AsyncIterator[pb.RunResponse]:
        if request.HasField("resume"):
            run = await self._resume(request.resume, caller)
        elif not request.HasField("launch"):
            raise InvalidArgument({"launch": "is required, unless there is a resume"})
        elif request.launch.validate_only:
            raise InvalidArgument({"launch.validate_only": "is only for Launch"})
        else:
            _, run = await self.launcher.launch(caller, request.launch)
        waiter = TurnWaiter(self.database, self.client, self.notifiers.new_events)
        async with aclosing(waiter.wait(caller, run)) as waiting:
            async for whole in waiting:
                for piece in responses.in_pieces(whole, _CHUNK_CHARS):
                    yield piece

    async def Stop(self, request: pb.StopRequest, caller: Caller) -> pb.StopResponse:
        grace = resume_and_stop.DEFAULT_GRACE
        if request.HasField("grace_period"):
            if not 0 <= request.grace_period.ToNanoseconds() / 1e9 <= resume_and_stop.MAX_GRACE.total_seconds():
                raise InvalidArgument(
                    {"grace_period": f"must be from 0 to {resume_and_stop.MAX_GRACE.seconds} seconds"}
                )
            grace = request.grace_period.ToTimedelta()
        async with self.database.transaction(caller) as tx:
            execution = await executions.get(tx, execution_id=request.execution_id, lock=True)
            stopped_by = caller.user_other_than(execution.owner)
            why = execution_pb2.ExecutionError(reason="STOPPED", message=request.reason, stopped_by=stopped_by)
            execution = await resume_and_stop.stop(tx, execution, why, grace)
        self.notifiers.announce(caller.tenant, request.execution_id)
        longest = (resume_and_stop.MAX_GRACE + 2 * resume_and_stop.WIND_DOWN).total_seconds()
        execution = await event_stream.until_ended(self.database, self.notifiers.new_events, caller, execution, longest)
        async with self.database.transaction(caller) as tx:
            return pb.StopResponse(execution=await self._to_message(tx, execution))

    async def GetExecution(self, request: pb.GetExecutionRequest, caller: Caller) -> pb.GetExecutionResponse:
        async with self.database.transaction(caller) as tx:
            execution = await executions.get(tx, execution_id=request.execution_id)
            return pb.GetExecutionResponse(
                execution=await self._to_message(tx, execution),
                of_another_user=bool(caller.user_other_than(execution.owner)),
                successor_id=await queries.successor_id(tx, execution) if execution.end_time else "",
            )

    async def ListExecutions(self, request: pb.ListExecutionsRequest, caller: Caller) -> pb.ListExecutionsResponse:
        cursor = Cursor(request, caller.tenant, max_size=500)
        filters = {name: getattr(request, name) for name in ("task_id", "session_id", "owner", "profile", "status")}
        async with self.database.transaction(caller) as tx:
            page = await queries.newest_first(tx, cursor, **filters)
            run_ids = await queries.run_ids(tx, page.items, latest=_LISTED_RUNS)
        listed = [responses.execution(each, run_ids[each.execution_id], self.public_url) for each in page.items]
        for execution in listed:
            if execution.HasField("error"):
                execution.error.ClearField("stderr_tail")
        return pb.ListExecutionsResponse(executions=listed, next_page_token=page.next_token)

    def SubscribeEvents(
        self, request: pb.SubscribeEventsRequest, caller: Caller
    ) -> AsyncIterator[pb.SubscribeEventsResponse]:
        return event_stream.subscribe(self.database, self.notifiers.new_events, caller, request)

    async def ReadTurnText(
        self, request: pb.ReadTurnTextRequest, caller: Caller
    ) -> AsyncIterator[pb.ReadTurnTextResponse]:
        text = await read_turn_text(self.database, self.client, caller, request)
        for start in range(0, max(len(text), 1), _CHUNK_CHARS):
            yield pb.ReadTurnTextResponse(text=text[start : start + _CHUNK_CHARS])

    async def SetMcpMode(self, request: pb.SetMcpModeRequest, caller: Caller) -> pb.SetMcpModeResponse:
        async with self.database.transaction(caller) as tx:
            execution = await resume_and_stop.set_mode(tx, self.agents, request.execution_id, request.mcp_mode)
            response = pb.SetMcpModeResponse(execution=await self._to_message(tx, execution))
        self.notifiers.announce(caller.tenant, request.execution_id)
        return response

    async def AnswerPermission(
        self, request: pb.AnswerPermissionRequest, caller: Caller
    ) -> pb.AnswerPermissionResponse:
        async with self.database.transaction(caller) as tx:
            execution = await resume_and_stop.lock_for_command(tx, request.execution_id)
            answer = await permissions.answer(tx, execution, request.permission_id, allow=request.allow)
        self.notifiers.announce(caller.tenant, request.execution_id)
        return pb.AnswerPermissionResponse(answer=answer)

    async def ReadModelRequest(
        self, request: pb.ReadModelRequestRequest, caller: Caller
    ) -> AsyncIterator[pb.ReadModelRequestResponse]:
        json, digest, is_exact = await rebuild_request(
            self.database, self.client, caller, request.run_id, request.call_id
        )
        yield pb.ReadModelRequestResponse(json=json[:_CHUNK_CHARS], digest=digest.hex(), exact=is_exact)
        for start in range(_CHUNK_CHARS, len(json), _CHUNK_CHARS):
            yield pb.ReadModelRequestResponse(json=json[start : start + _CHUNK_CHARS])

    async def ListProfiles(self, request: pb.ListProfilesRequest, caller: Caller) -> pb.ListProfilesResponse:
        profiles = sorted(self.agents.for_tenant(caller.tenant).items())
        return pb.ListProfilesResponse(profiles=[responses.profile(*named, self.agents) for named in profiles])

    async def _resume(self, request: pb.ResumeRequest, caller: Caller) -> records.Run:
        await self.launcher.validator.check_schema(caller.tenant, request.result_schema, "result_schema")
        async with self.database.transaction(caller) as tx:
            run = await resume_and_stop.resume(tx, self.agents, request)
        self.notifiers.announce(caller.tenant, request.execution_id)
        return run

    async def _to_message(self, tx: Transaction, execution: Execution) -> execution_pb2.Execution:
        run_ids = await queries.run_ids(tx, [execution])
        whole = responses.execution(execution, run_ids[execution.execution_id], self.public_url)
        if execution.status != READY:
            whole.undelivered_inputs.extend(await turns.undelivered(tx, execution))
        return whole
