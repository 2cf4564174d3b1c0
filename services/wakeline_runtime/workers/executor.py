"""Drives one execution's turn to its end, from wherever it stands."""

import asyncio
import ssl
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

import wakeline
from wakeline.publisher.v1.service_pb2 import AttachRunRequest
from wakeline.type.v1.termination_pb2 import (
    TERMINATION_STOPPED,
    TERMINATION_TIME_LIMIT,
    TERMINATION_UNSPECIFIED,
)
from wakeline_chassis.backoff import OUTAGE_ERRORS, outlasting
from wakeline_chassis.telemetry import logs
from wakeline_chassis.work.lease import Lease, LeaseLost
from wakeline_runtime.domain.execution import SESSION_DELETED, Ending, Execution, Run, failure
from wakeline_runtime.domain.model import Model
from wakeline_runtime.domain.profiles import Agents, Profile
from wakeline_runtime.store.records import executions, runs
from wakeline_runtime.tools.publisher import PublisherTools, http_client
from wakeline_runtime.usecases import lifecycle
from wakeline_runtime.usecases.journal import Journal
from wakeline_runtime.usecases.turn import Turn


@dataclass(frozen=True)
class Executor:
    agents: Agents
    models: Mapping[str, Model]
    client: wakeline.AsyncClient
    mcp_url: str
    mcp_tls: ssl.SSLContext

    async def __call__(self, lease: Lease) -> None:
        async with lease.transaction() as tx:
            execution = await executions.get(tx, execution_id=lease.subject, lock=True)
            run = await runs.find(tx, execution_id=lease.subject, termination=TERMINATION_UNSPECIFIED)
            if run is None:
                return
            profile = self.agents.for_tenant(tx.tenant).get(execution.profile)
            if run.start_time is None:
                run = await lifecycle.start(tx, execution, run, profile)

        if profile is None:
            ending = failure("PROFILE_NOT_FOUND", f"The tenant has no agent profile named {execution.profile}.")
        elif (profile.provider, profile.model) != (run.provider, run.model):
            ending = failure("PROFILE_CHANGED", f"The profile {execution.profile} now names another model.")
        else:
            ending = await self._bounded(lease, execution, run, profile)

        async with lease.transaction() as tx:
            # The deletion of its session may have ended it meanwhile, and erased what this would write.
            if (await executions.get(tx, execution_id=lease.subject, lock=True)).end_time is None:
                await lifecycle.finish(tx, execution, run, ending)

    async def _bounded(self, lease: Lease, execution: Execution, run: Run, profile: Profile) -> Ending:
        """An outage is raised, and the turn is taken up again later. Any other fault ends it."""
        now = datetime.now(UTC)
        try:
            async with asyncio.timeout(profile.max_seconds - (now - (run.start_time or now)).total_seconds()):
                return await self._turn(lease, execution, run, profile)
        except TimeoutError:
            message = f"The run took the {profile.max_seconds:g} seconds that its profile allows."
            return Ending(TERMINATION_TIME_LIMIT, reason="TIME_LIMIT", message=message)
        except (*OUTAGE_ERRORS, LeaseLost):
            raise
        except wakeline.WakelineError as refusal:
            if refusal.reason in ("SESSION_NOT_FOUND", "SESSION_DELETED"):
                return SESSION_DELETED
            return failure(refusal.reason, f"Another service refused the runtime: {refusal.message}")
        except Exception as error:
            return failure("INTERNAL", logs.unexpected(error).message)

    async def _turn(self, lease: Lease, execution: Execution, run: Run, profile: Profile) -> Ending:
        # Before any model call, so that a task that was cancelled meanwhile costs nothing.
        publisher = self.client.acting_for(lease.tenant).publisher
        request = AttachRunRequest(task_id=execution.task_id, run_id=run.run_id)
        try:
            attached = await outlasting(lambda: publisher.AttachRun(request))
        except (wakeline.FailedPrecondition, wakeline.NotFound) as refusal:
            return Ending(TERMINATION_STOPPED, reason=refusal.reason, message=refusal.message)

        async with http_client(attached.run_token, self.mcp_tls) as http:
            return await Turn(
                Journal(lease, self.client, execution, run),
                profile,
                self.agents.providers[profile.provider],
                self.models[profile.provider],
                PublisherTools(self.mcp_url, http),
            ).run()
