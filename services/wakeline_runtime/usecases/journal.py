"""Where a turn writes down what it does: its session, and its run."""

from collections.abc import Sequence
from typing import Any

import wakeline
from wakeline.history.v1.entry_pb2 import Entry
from wakeline.history.v1.service_pb2 import AppendEntriesRequest, CreateSessionRequest
from wakeline.history.v1.session_pb2 import SessionSettings
from wakeline_chassis.backoff import outlasting
from wakeline_chassis.work.lease import Lease
from wakeline_runtime.domain.errors import Interrupted
from wakeline_runtime.domain.execution import Execution, Run
from wakeline_runtime.usecases import lifecycle


class Journal:
    """Its writes wait out an outage, because what they hold has already been paid for."""

    def __init__(self, lease: Lease, client: wakeline.AsyncClient, execution: Execution, run: Run) -> None:
        self._lease = lease
        self._client = client.acting_for(lease.tenant, execution.owner)
        self.execution = execution
        self.run = run
        self.transcript: list[Entry] = []

    async def open(self) -> None:
        session_id = self.execution.session_id
        await self._client.history.CreateSession(
            CreateSessionRequest(
                session_id=session_id,
                name=f"Review of {self.execution.pull_request}",
                settings=SessionSettings(provider_profile=self.run.provider, model=self.run.model),
                labels={"task": self.execution.task_id},
            )
        )
        self.transcript = [entry async for entry in self._client.entries(session_id)]

    async def append(self, entries: Sequence[Entry]) -> None:
        request = AppendEntriesRequest(
            session_id=self.execution.session_id, entries=entries, expected_head_position=len(self.transcript)
        )
        try:
            await outlasting(lambda: self._client.history.AppendEntries(request))
        except (wakeline.Aborted, wakeline.AlreadyExists):
            # A replica that lost the lease got one last append in. What it wrote stands.
            raise Interrupted from None
        self.transcript += entries

    async def record(self, **part: Any) -> None:
        async def commit() -> Run:
            async with self._lease.transaction() as tx:
                return await lifecycle.record(tx, self.execution, self.run, **part)

        self.run = await outlasting(commit)
