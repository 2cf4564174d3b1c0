"""Estimates, creates, cancels and deletes replays. The scheduler does their work."""

from dataclasses import dataclass
from decimal import Decimal

import wakeline
from wakeline.runtime.v1 import replay_pb2 as pb
from wakeline.runtime.v1.execution_pb2 import ExecutionError
from wakeline_chassis.database.database import Database
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.errors import Overloaded
from wakeline_chassis.identity.caller import Caller, Role
from wakeline_chassis.protobuf_conversion import digest
from wakeline_runtime import errors
from wakeline_runtime.config import pricing
from wakeline_runtime.config.agents_schema import Agents, ModelChoice, Profile
from wakeline_runtime.executions import lifecycle
from wakeline_runtime.executions.launch_settings import one_of
from wakeline_runtime.replays import erasure, reasons, sources
from wakeline_runtime.replays.sources import Source
from wakeline_runtime.store import replays
from wakeline_runtime.store.replay_records import PENDING, SKIPPED, Replay, ReplayRun

MAX_RUNNING_REPLAYS = 100
DEFAULT_CONCURRENCY = 4


@dataclass(frozen=True, slots=True)
class ReplayCreator:
    database: Database
    agents: Agents
    client: wakeline.AsyncClient
    allows_local_processes: bool

    async def estimate(self, caller: Caller, request: pb.EstimateReplayRequest) -> pb.EstimateReplayResponse:
        _, model = self._profile_and_model(caller, request)
        found = await self._sources(caller, model, request)
        replayed = [each for each in found if not each.skip_reason]
        skipped = (each for each in found if each.skip_reason)
        return pb.EstimateReplayResponse(
            run_count=len(replayed),
            skipped=[pb.ReplayRun(source_run_id=s.run.run_id, status=SKIPPED, error=s.skip_reason) for s in skipped],
            model=str(model),
            cost=sources.total_cost(self.agents, model, found),
            priced=pricing.is_priced(self.agents, model),
            runs_without_usage=sum(not each.has_whole_usage for each in replayed),
        )

    async def create(self, caller: Caller, request: pb.CreateReplayRequest) -> Replay:
        """Creates a replay. A repeat gets the stored one, even if its profile or its source runs are gone."""
        owner = caller.owner_for(request.owner)
        async with self.database.transaction(caller) as tx:
            if earlier := await _find_repeat(tx, request):
                return earlier
            read_time = tx.now
        profile, model = self._profile_and_model(caller, request)
        effort = one_of("effort", request.effort, profile.efforts)
        one_of("mcp_mode", request.mcp_mode, list(profile.modes))
        if request.max_cost or self.agents.limits(caller.tenant).daily_budget is not None:
            pricing.check_priced(self.agents, model)
        # The owner will read the sources' text, so an owner other than the caller must be one who may see them too.
        reader = caller if owner == caller.user else Caller(caller.tenant, Role.MEMBER, owner)
        found = await self._sources(reader, model, request)
        async with self.database.transaction(caller) as tx:
            await erasure.check_sources_remain(tx, found, read_time)
            replay = Replay(
                replay_id=request.replay_id,
                owner=owner,
                sees_whole_tenant=reader.sees_whole_tenant,
                request_digest=digest(request),
                profile=request.profile,
                model=str(model),
                effort=effort,
                mcp_mode=request.mcp_mode,
                max_cost=Decimal(request.max_cost) if request.max_cost else None,
                concurrency=request.concurrency or DEFAULT_CONCURRENCY,
                run_count=len(found),
                estimated_cost=sources.total_cost(self.agents, model, found),
                cost=Decimal() if pricing.is_priced(self.agents, model) else None,
                create_time=tx.now,
            )
            if await replays.replays.insert_new(tx, replay):
                if await replays.count_running(tx) > MAX_RUNNING_REPLAYS:
                    raise Overloaded(f"The tenant may have {MAX_RUNNING_REPLAYS} replays running.", retry_after=5)
                await replays.add_runs(tx, (_new_run(replay, *each) for each in enumerate(found)))
                tx.schedule(lifecycle.REPLAY_WORK, replay.replay_id)
                return replay
            if earlier := await _find_repeat(tx, request):
                return earlier
        raise errors.ReplayExists

    def _profile_and_model(
        self, caller: Caller, request: pb.EstimateReplayRequest | pb.CreateReplayRequest
    ) -> tuple[Profile, ModelChoice]:
        profile = self.agents.for_tenant(caller.tenant).get(request.profile)
        if profile is None:
            raise errors.ProfileNotFound(request.profile)
        if profile.is_acp:
            raise errors.ProfileNotReplayable(request.profile)
        if profile.executors[0] == "local" and self.agents.runs_processes(profile) and not self.allows_local_processes:
            raise errors.LocalProcessesNotAllowed
        return profile, ModelChoice.parse(one_of("model", request.model, [str(each) for each in profile.models]))

    async def _sources(
        self, caller: Caller, model: ModelChoice, request: pb.EstimateReplayRequest | pb.CreateReplayRequest
    ) -> list[Source]:
        client = self.client.acting_for(caller.tenant, None if caller.sees_whole_tenant else caller.user)
        return await sources.find(client, self.agents, model, request.run_ids)


async def cancel(tx: Transaction, replay_id: str) -> Replay:
    return await _cancel(tx, await replays.replays.get(tx, replay_id=replay_id, deleted=False, lock=True))


async def delete(tx: Transaction, replay_id: str) -> None:
    replay = await replays.replays.get(tx, replay_id=replay_id, lock=True)
    if not replay.deleted:
        await replays.replays.update(tx, await _cancel(tx, replay), deleted=True, request_digest=b"")
        await replays.discard_all_runs(tx, replay)
        tx.schedule(lifecycle.REPLAY_WORK, replay_id)


async def _cancel(tx: Transaction, replay: Replay) -> Replay:
    """Replaces a limit as the reason too, because runs that a limit found under way may still be finishing."""
    if replay.end_time or (replay.error and replay.error.reason == reasons.CANCELLED.reason):
        return replay
    why = ExecutionError(stopped_by=tx.caller.user_other_than(replay.owner))
    why.MergeFrom(reasons.CANCELLED)
    await replays.skip_unstarted(tx, replay, reasons.CANCELLED)
    tx.schedule(lifecycle.REPLAY_WORK, replay.replay_id)
    return await replays.replays.update(tx, replay, error=why)


def _new_run(replay: Replay, position: int, source: Source) -> ReplayRun:
    return ReplayRun(
        replay_id=replay.replay_id,
        source_run_id=source.run.run_id,
        position=position,
        source_owner=source.run.owner,
        source_session_id=source.run.session_id,
        estimated_cost=source.estimated_cost,
        status=SKIPPED if source.skip_reason else PENDING,
        skip_reason=source.skip_reason,
    )


async def _find_repeat(tx: Transaction, request: pb.CreateReplayRequest) -> Replay | None:
    replay = await replays.replays.find(tx, replay_id=request.replay_id)
    if replay and replay.deleted:
        raise errors.ReplayExists("The replay id was used for a replay that is deleted.")
    if replay and replay.request_digest != digest(request):
        raise errors.ReplayExists
    return replay
