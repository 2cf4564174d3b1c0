"""A worker that creates the session of an execution that ended before its first turn could create it.

Such an execution still holds its prompt, and only deleting the session, by hand or by retention, erases that.
"""

import contextlib
from dataclasses import dataclass

import wakeline
from wakeline.history.v1.service_pb2 import CreateSessionRequest
from wakeline_chassis.work.lease import Lease
from wakeline_runtime.store.queries import executions


@dataclass(frozen=True, slots=True)
class SessionCreator:
    client: wakeline.AsyncClient

    async def __call__(self, lease: Lease) -> None:
        async with lease.transaction() as tx:
            execution = await executions.find(tx, execution_id=lease.subject)
        if execution is None or execution.erased or (execution.error and execution.error.reason == "OWNER_ERASED"):
            return
        request = CreateSessionRequest(session_id=execution.session_id, labels={"execution": execution.execution_id})
        # The turn may have created it after all, just before it was stopped.
        with contextlib.suppress(wakeline.AlreadyExists):
            await self.client.acting_for(lease.tenant, execution.owner).history.CreateSession(request)
