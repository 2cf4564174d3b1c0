"""Implements the RPCs of `ReplayService`."""

from collections.abc import Sequence
from dataclasses import dataclass

from wakeline.runtime.v1 import replay_pb2 as pb
from wakeline.runtime.v1.execution_pb2 import ExecutionError
from wakeline_chassis.database.database import Database
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.identity.caller import Caller
from wakeline_chassis.paging import Cursor
from wakeline_chassis.protobuf_conversion import timestamp
from wakeline_runtime.api import responses
from wakeline_runtime.config.agents_schema import Agents, ModelChoice
from wakeline_runtime.replays import commands, sources
from wakeline_runtime.replays.commands import ReplayCreator
from wakeline_runtime.store import replays
from wakeline_runtime.store.replay_records import Replay, ReplayRun

SERVICE = pb.DESCRIPTOR.services_by_name["ReplayService"]

_MAX_PAGE_SIZE = 100


@dataclass(frozen=True)
class ReplayServicer:
    database: Database
    agents: Agents
    creator: ReplayCreator
    public_url: str

    async def EstimateReplay(self, request: pb.EstimateReplayRequest, caller: Caller) -> pb.EstimateReplayResponse:
        return await self.creator.estimate(caller, request)

    async def CreateReplay(self, request: pb.CreateReplayRequest, caller: Caller) -> pb.CreateReplayResponse:
        replay = await self.creator.create(caller, request)
        async with self.database.transaction(caller) as tx:
            return pb.CreateReplayResponse(replay=await self._current(tx, replay.replay_id))

    async def GetReplay(self, request: pb.GetReplayRequest, caller: Caller) -> pb.GetReplayResponse:
        async with self.database.transaction(caller) as tx:
            return pb.GetReplayResponse(replay=await self._current(tx, request.replay_id))

    async def ListReplays(self, request: pb.ListReplaysRequest, caller: Caller) -> pb.ListReplaysResponse:
        cursor = Cursor(request, caller.tenant, max_size=_MAX_PAGE_SIZE)
        filters = {name: getattr(request, name) for name in ("owner", "profile", "status")}
        async with self.database.transaction(caller) as tx:
            page = await replays.newest_first(tx, cursor, **filters)
            return pb.ListReplaysResponse(replays=await self._messages(tx, page.items), next_page_token=page.next_token)

    async def ListReplayRuns(self, request: pb.ListReplayRunsRequest, caller: Caller) -> pb.ListReplayRunsResponse:
        cursor = Cursor(request, caller.tenant, max_size=_MAX_PAGE_SIZE)
        filters = {name: getattr(request, name) for name in ("status", "source_run_id")}
        async with self.database.transaction(caller) as tx:
            replay = await replays.replays.get(tx, replay_id=request.replay_id, deleted=False)
            page = await replays.page_of_runs(tx, replay, cursor, **filters)
            errors, divergences = await replays.errors(tx, page.items), await replays.divergences(tx, page.items)
        listed = (_run_message(run, errors.get(run.execution_id), divergences[run.execution_id]) for run in page.items)
        return pb.ListReplayRunsResponse(runs=listed, next_page_token=page.next_token)

    async def CancelReplay(self, request: pb.CancelReplayRequest, caller: Caller) -> pb.CancelReplayResponse:
        async with self.database.transaction(caller) as tx:
            await commands.cancel(tx, request.replay_id)
            return pb.CancelReplayResponse(replay=await self._current(tx, request.replay_id))

    async def DeleteReplay(self, request: pb.DeleteReplayRequest, caller: Caller) -> pb.DeleteReplayResponse:
        async with self.database.transaction(caller) as tx:
            await commands.delete(tx, request.replay_id)
        return pb.DeleteReplayResponse()

    async def _current(self, tx: Transaction, replay_id: str) -> pb.Replay:
        return (await self._messages(tx, [await replays.replays.get(tx, replay_id=replay_id, deleted=False)]))[0]

    async def _messages(self, tx: Transaction, stored: Sequence[Replay]) -> list[pb.Replay]:
        progress = await replays.progress(tx, stored)
        return [
            pb.Replay(
                replay_id=replay.replay_id,
                owner=replay.owner,
                profile=replay.profile,
                model=replay.model,
                effort=replay.effort,
                mcp_mode=replay.mcp_mode,
                max_cost="" if replay.max_cost is None else f"{replay.max_cost:f}",
                concurrency=replay.concurrency,
                status=replay.status,
                error=replay.error,
                create_time=timestamp(replay.create_time),
                end_time=timestamp(replay.end_time),
                progress=progress[replay.replay_id],
                estimated_cost=replay.estimated_cost,
                cost=sources.partial_cost(self.agents, ModelChoice.parse(replay.model), replay.cost),
                url=responses.url(self.public_url, replay.replay_id, "replays"),
            )
            for replay in stored
        ]


def _run_message(run: ReplayRun, error: ExecutionError | None, divergences: Sequence[pb.Divergence]) -> pb.ReplayRun:
    return pb.ReplayRun(
        source_run_id=run.source_run_id,
        status=run.status,
        run_id=run.run_id,
        execution_id=run.execution_id,
        session_id=run.session_id if run.execution_id else "",
        termination=run.termination,
        error=run.skip_reason or error,
        recorded_calls=run.recorded_calls,
        matched_calls=run.matched_calls,
        divergence_count=run.divergence_count,
        divergences=divergences,
    )
