"""Implements the RPCs of `TrajectoryService`."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from datetime import timedelta

from wakeline.trajectory.v1 import service_pb2 as pb
from wakeline_chassis.database.database import Database
from wakeline_chassis.identity.caller import Caller
from wakeline_chassis.paging import Cursor
from wakeline_chassis.prices import PriceList
from wakeline_trajectory.api.responses import call_message, run_message, summary_message
from wakeline_trajectory.store import calls, receipts, runs
from wakeline_trajectory.usecases import delete_runs, read_step_texts, read_steps
from wakeline_trajectory.usecases.list_runs import list_runs, sums_of_subruns
from wakeline_trajectory.usecases.recompute_runs import recompute_after
from wakeline_trajectory.usecases.record_runs import record
from wakeline_trajectory.usecases.refresh_columns import ColumnRefresher
from wakeline_trajectory.usecases.summarize_usage import summarize

SERVICE = pb.DESCRIPTOR.services_by_name["TrajectoryService"]


@dataclass(frozen=True)
class TrajectoryServicer:
    database: Database
    columns: ColumnRefresher
    prices: PriceList
    # How long an unfinished run may go without new parts before it is shown as abandoned.
    abandoned_after: timedelta

    async def RecordRuns(self, request: pb.RecordRunsRequest, caller: Caller) -> pb.RecordRunsResponse:
        async with self.database.transaction(caller) as tx:
            await record(tx, request.runs, self.prices)
        return pb.RecordRunsResponse()

    async def GetRun(self, request: pb.GetRunRequest, caller: Caller) -> pb.GetRunResponse:
        async with self.database.transaction(caller) as tx:
            run = await runs.get_visible(tx, request.run_id)
            of_subruns, published = await sums_of_subruns(tx, [run]), await receipts.find(tx, run)
            idle_cutoff = tx.now - self.abandoned_after
        return pb.GetRunResponse(run=run_message(run, of_subruns[run.run_id], idle_cutoff, published))

    async def ListRuns(self, request: pb.ListRunsRequest, caller: Caller) -> pb.ListRunsResponse:
        page, of_subruns, idle_cutoff = await list_runs(
            self.database, self.columns, caller, request, self.abandoned_after
        )
        listed = [run_message(run, of_subruns[run.run_id], idle_cutoff) for run in page.items]
        return pb.ListRunsResponse(runs=listed, next_page_token=page.next_token)

    async def ListSteps(self, request: pb.ListStepsRequest, caller: Caller) -> pb.ListStepsResponse:
        async with self.database.transaction(caller) as tx:
            page = await read_steps.page(tx, request)
        return pb.ListStepsResponse(steps=page.items, next_page_token=page.next_token)

    async def BatchListSteps(self, request: pb.BatchListStepsRequest, caller: Caller) -> pb.BatchListStepsResponse:
        async with self.database.transaction(caller) as tx:
            page = await read_steps.page_of_runs(tx, request)
        return pb.BatchListStepsResponse(steps=page.items, next_page_token=page.next_token)

    async def GetStep(self, request: pb.GetStepRequest, caller: Caller) -> pb.GetStepResponse:
        async with self.database.transaction(caller) as tx:
            return pb.GetStepResponse(step=await read_steps.get(tx, request.run_id, request.step_id))

    async def ReadStep(self, request: pb.ReadStepRequest, caller: Caller) -> AsyncIterator[pb.ReadStepResponse]:
        async for offset, data in read_step_texts.chunks(self.database, caller, request):
            yield pb.ReadStepResponse(offset=offset, data=data)

    async def ListStepTexts(self, request: pb.ListStepTextsRequest, caller: Caller) -> pb.ListStepTextsResponse:
        page = await read_step_texts.page(self.database, caller, request)
        return pb.ListStepTextsResponse(texts=page.items, next_page_token=page.next_token)

    async def ListObservations(
        self, request: pb.ListObservationsRequest, caller: Caller
    ) -> pb.ListObservationsResponse:
        async with self.database.transaction(caller) as tx:
            run = await runs.get_visible(tx, request.run_id)
            page = await calls.page(tx, run.run_id, Cursor(request, caller.tenant), request.call_ids)
        return pb.ListObservationsResponse(calls=map(call_message, page.items), next_page_token=page.next_token)

    async def SummarizeUsage(self, request: pb.SummarizeUsageRequest, caller: Caller) -> pb.SummarizeUsageResponse:
        summarized = await summarize(self.database, self.columns, caller, request, self.abandoned_after)
        return summary_message(summarized, request.group_by, Cursor(request, caller.tenant))

    async def DeleteRun(self, request: pb.DeleteRunRequest, caller: Caller) -> pb.DeleteRunResponse:
        async with self.database.transaction(caller) as tx:
            await delete_runs.delete(tx, request.run_id)
        return pb.DeleteRunResponse()

    async def RecomputeRuns(self, request: pb.RecomputeRunsRequest, caller: Caller) -> pb.RecomputeRunsResponse:
        examined, changed, last_id = await recompute_after(self.database, caller, request.after_run_id, self.prices)
        return pb.RecomputeRunsResponse(examined=examined, changed=changed, last_run_id=last_id)
