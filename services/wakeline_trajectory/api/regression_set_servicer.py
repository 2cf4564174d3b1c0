"""Implements the RPCs of `RegressionSetService`."""

from dataclasses import dataclass
from datetime import timedelta

from wakeline.trajectory.v1 import regression_set_pb2 as pb
from wakeline_chassis.database.database import Database
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.identity.caller import Caller
from wakeline_chassis.paging import Cursor
from wakeline_chassis.protobuf_conversion import timestamp
from wakeline_trajectory.api.responses import run_message
from wakeline_trajectory.domain.regression_set import RegressionSet, RegressionSetIncomplete
from wakeline_trajectory.store import regression_sets as store
from wakeline_trajectory.usecases import manage_regression_sets as sets
from wakeline_trajectory.usecases.list_runs import sums_of_subruns

SERVICE = pb.DESCRIPTOR.services_by_name["RegressionSetService"]


@dataclass(frozen=True)
class RegressionSetServicer:
    database: Database
    abandoned_after: timedelta

    async def CreateRegressionSet(
        self, request: pb.CreateRegressionSetRequest, caller: Caller
    ) -> pb.CreateRegressionSetResponse:
        async with self.database.transaction(caller) as tx:
            return pb.CreateRegressionSetResponse(regression_set=await _counted(tx, await sets.create(tx, request)))

    async def GetRegressionSet(
        self, request: pb.GetRegressionSetRequest, caller: Caller
    ) -> pb.GetRegressionSetResponse:
        async with self.database.transaction(caller) as tx:
            return pb.GetRegressionSetResponse(regression_set=await _counted(tx, await sets.get(tx, request)))

    async def ListRegressionSets(
        self, request: pb.ListRegressionSetsRequest, caller: Caller
    ) -> pb.ListRegressionSetsResponse:
        async with self.database.transaction(caller) as tx:
            page = await store.page(tx, request)
        listed = [_message(each, counts, caller) for each, counts in page.items]
        return pb.ListRegressionSetsResponse(regression_sets=listed, next_page_token=page.next_token)

    async def UpdateRegressionSet(
        self, request: pb.UpdateRegressionSetRequest, caller: Caller
    ) -> pb.UpdateRegressionSetResponse:
        async with self.database.transaction(caller) as tx:
            return pb.UpdateRegressionSetResponse(regression_set=await _counted(tx, await sets.update(tx, request)))

    async def DeleteRegressionSet(
        self, request: pb.DeleteRegressionSetRequest, caller: Caller
    ) -> pb.DeleteRegressionSetResponse:
        async with self.database.transaction(caller) as tx:
            return pb.DeleteRegressionSetResponse(deleted=await sets.delete(tx, request))

    async def AddRegressionSetRuns(
        self, request: pb.AddRegressionSetRunsRequest, caller: Caller
    ) -> pb.AddRegressionSetRunsResponse:
        async with self.database.transaction(caller) as tx:
            found = await sets.get(tx, request, lock=True)
            added = await sets.add_runs(tx, found, request.run_ids)
            return pb.AddRegressionSetRunsResponse(regression_set=await _counted(tx, found), added=added)

    async def RemoveRegressionSetRuns(
        self, request: pb.RemoveRegressionSetRunsRequest, caller: Caller
    ) -> pb.RemoveRegressionSetRunsResponse:
        async with self.database.transaction(caller) as tx:
            found = await sets.get(tx, request, lock=True)
            removed = await sets.remove_runs(tx, found, request.run_ids)
            removed += await store.forget_lost(tx, found) if request.lost else 0
            return pb.RemoveRegressionSetRunsResponse(regression_set=await _counted(tx, found), removed=removed)

    async def ListRegressionSetRuns(
        self, request: pb.ListRegressionSetRunsRequest, caller: Caller
    ) -> pb.ListRegressionSetRunsResponse:
        async with self.database.transaction(caller) as tx:
            found = await sets.get(tx, request)
            page = await store.page_of_runs(tx, found, Cursor(request, tx.tenant))
            # Counted after the page is read, so that a run that is lost meanwhile is noticed.
            if not request.allow_lost and (counts := await store.count_runs(tx, found)).lost:
                raise RegressionSetIncomplete(counts.lost, sum(counts))
            of_subruns, idle_cutoff = await sums_of_subruns(tx, page.items), tx.now - self.abandoned_after
        listed = [run_message(run, of_subruns[run.run_id], idle_cutoff) for run in page.items]
        return pb.ListRegressionSetRunsResponse(runs=listed, next_page_token=page.next_token)


async def _counted(tx: Transaction, stored: RegressionSet) -> pb.RegressionSet:
    return _message(stored, await store.count_runs(tx, stored), tx.caller)


def _message(stored: RegressionSet, counts: store.RunCounts, caller: Caller) -> pb.RegressionSet:
    return pb.RegressionSet(
        name=stored.name,
        owner=stored.owner,
        description=stored.description,
        run_count=counts.present,
        lost_run_count=counts.lost,
        exempt_from_retention=stored.exempt_from_retention,
        own=stored.owner == caller.user,
        create_time=timestamp(stored.create_time),
    )
