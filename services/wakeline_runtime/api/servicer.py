"""`RuntimeService`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from wakeline.runtime.v1 import execution_pb2
from wakeline.runtime.v1 import service_pb2 as pb
from wakeline_chassis.database.database import Database
from wakeline_chassis.identity.caller import Caller
from wakeline_chassis.paging import Cursor
from wakeline_chassis.times import timestamp
from wakeline_runtime.domain.execution import Execution
from wakeline_runtime.domain.profiles import Agents
from wakeline_runtime.store.records import executions, run_ids

SERVICE = pb.DESCRIPTOR.services_by_name["RuntimeService"]


@dataclass(frozen=True)
class RuntimeServicer:
    database: Database
    agents: Agents

    async def GetExecution(self, request: pb.GetExecutionRequest, caller: Caller) -> pb.GetExecutionResponse:
        async with self.database.transaction(caller) as tx:
            execution = await executions.get(tx, execution_id=request.execution_id)
            return pb.GetExecutionResponse(execution=_execution(execution, await run_ids(tx, [execution])))

    async def ListExecutions(self, request: pb.ListExecutionsRequest, caller: Caller) -> pb.ListExecutionsResponse:
        # With 4 KiB of answer each, a thousand would pass gRPC's default limit.
        cursor = Cursor(request, caller.tenant, max_size=500)
        async with self.database.transaction(caller) as tx:
            page = await executions.newest_first(tx, cursor, task_id=request.task_id)
            runs = await run_ids(tx, page.items)
        return pb.ListExecutionsResponse(
            executions=[_execution(execution, runs) for execution in page.items], next_page_token=page.next_token
        )

    async def ListProfiles(self, request: pb.ListProfilesRequest, caller: Caller) -> pb.ListProfilesResponse:
        return pb.ListProfilesResponse(
            profiles=[
                execution_pb2.Profile(
                    name=name,
                    version=profile.version,
                    tier=profile.tier,
                    provider=profile.provider,
                    model=profile.model,
                    simulated=self.agents.providers[profile.provider].simulated,
                )
                for name, profile in self.agents.for_tenant(caller.tenant).items()
            ]
        )


def _execution(execution: Execution, runs: Mapping[str, Sequence[str]]) -> execution_pb2.Execution:
    error = execution_pb2.ExecutionError(reason=execution.error_reason, message=execution.error_message)
    return execution_pb2.Execution(
        execution_id=execution.execution_id,
        owner=execution.owner,
        session_id=execution.session_id,
        task_id=execution.task_id,
        profile=execution.profile,
        status=execution.status,
        create_time=timestamp(execution.create_time),
        start_time=timestamp(execution.start_time),
        end_time=timestamp(execution.end_time),
        error=error if error.reason else None,
        run_ids=runs[execution.execution_id],
        last_answer=execution.last_answer,
    )
