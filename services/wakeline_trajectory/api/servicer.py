"""`TrajectoryService`."""

from collections.abc import Sequence
from dataclasses import dataclass

from wakeline.trajectory.v1 import run_pb2
from wakeline.trajectory.v1 import service_pb2 as pb
from wakeline.type.v1.receipt_pb2 import Receipt
from wakeline_chassis.database.database import Database
from wakeline_chassis.identity.caller import Caller
from wakeline_chassis.paging import Cursor
from wakeline_chassis.times import timestamp
from wakeline_trajectory.domain.run import Run
from wakeline_trajectory.store import calls, receipts, runs, steps
from wakeline_trajectory.usecases.record import record

SERVICE = pb.DESCRIPTOR.services_by_name["TrajectoryService"]


@dataclass(frozen=True)
class TrajectoryServicer:
    database: Database

    async def RecordRuns(self, request: pb.RecordRunsRequest, caller: Caller) -> pb.RecordRunsResponse:
        async with self.database.transaction(caller) as tx:
            # Runs are locked in one order, so that two batches cannot deadlock.
            for part in sorted(request.runs, key=lambda part: part.run_id):
                await record(tx, part)
        return pb.RecordRunsResponse()

    async def GetRun(self, request: pb.GetRunRequest, caller: Caller) -> pb.GetRunResponse:
        async with self.database.transaction(caller) as tx:
            run = await runs.visible(tx, request.run_id)
            return pb.GetRunResponse(run=_run(run, await receipts.of(tx, run)))

    async def ListRuns(self, request: pb.ListRunsRequest, caller: Caller) -> pb.ListRunsResponse:
        async with self.database.transaction(caller) as tx:
            page = await runs.page(tx, Cursor(request, caller.tenant))
        return pb.ListRunsResponse(runs=map(_run, page.items), next_page_token=page.next_token)

    async def ListSteps(self, request: pb.ListStepsRequest, caller: Caller) -> pb.ListStepsResponse:
        async with self.database.transaction(caller) as tx:
            run = await runs.visible(tx, request.run_id)
            page = await steps.page(tx, run.run_id, Cursor(request, caller.tenant))
        return pb.ListStepsResponse(steps=page.items, next_page_token=page.next_token)

    async def ListObservations(
        self, request: pb.ListObservationsRequest, caller: Caller
    ) -> pb.ListObservationsResponse:
        async with self.database.transaction(caller) as tx:
            run = await runs.visible(tx, request.run_id)
            page = await calls.page(tx, run.run_id, Cursor(request, caller.tenant))
        return pb.ListObservationsResponse(calls=page.items, next_page_token=page.next_token)


def _run(run: Run, published: Sequence[Receipt] = ()) -> run_pb2.Run:
    header = run.header
    return run_pb2.Run(
        run_id=run.run_id,
        parent_run_id=header.parent_run_id,
        owner=header.owner,
        session_id=header.session_id,
        execution_id=header.execution_id,
        task_id=header.task_id,
        pull_request=header.pull_request,
        agent_id=header.agent_id,
        agent_version=header.agent_version,
        tier=header.tier,
        model=header.model,
        start_time=timestamp(header.start_time),
        end_time=timestamp(header.end_time),
        termination=header.termination,
        step_count=run.step_count,
        model_calls=run.sums.model_calls,
        usage=run.sums.usage(),
        cost=run.sums.cost(),
        receipts=published,
        missing_steps=run.missing_steps,
    )
