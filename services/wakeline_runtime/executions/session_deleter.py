"""A worker that deletes a child run's session after its parent's is deleted, because it holds the same user text."""

import contextlib
from dataclasses import dataclass

import wakeline
from wakeline.history.v1.service_pb2 import DeleteSessionRequest
from wakeline_chassis.work.lease import Lease
from wakeline_runtime.store.queries import executions


@dataclass(frozen=True, slots=True)
class SessionDeleter:
    client: wakeline.AsyncClient

    async def __call__(self, lease: Lease) -> None:
        async with lease.transaction() as tx:
            execution = await executions.find(tx, execution_id=lease.subject)
        if execution:
            history = self.client.acting_for(lease.tenant, execution.owner).history
            # The child may have ended before it created its session.
            with contextlib.suppress(wakeline.NotFound):
                await history.DeleteSession(DeleteSessionRequest(session_id=execution.session_id))
