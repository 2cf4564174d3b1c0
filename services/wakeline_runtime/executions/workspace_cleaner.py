"""Removes the private folders of ended executions, and all folders of erased users and tenants."""

import asyncio
import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NoReturn

from wakeline_chassis.database import erasure_tombstones
from wakeline_chassis.database.database import Database
from wakeline_chassis.erasure.hooks import ErasureMustWait
from wakeline_chassis.identity.caller import service_caller
from wakeline_chassis.retry import OUTAGE_ERRORS
from wakeline_chassis.telemetry import logs
from wakeline_chassis.work.lease import Lease
from wakeline_runtime.store import queries
from wakeline_runtime.workspaces.erase_from_disk import apply_erasures
from wakeline_runtime.workspaces.folders import Workspaces

_SWEEP_SECONDS = 60


@dataclass(frozen=True, slots=True)
class WorkspaceCleaner:
    database: Database
    workspaces: Workspaces

    async def __call__(self, lease: Lease) -> None:
        await self.workspaces.remove_private(lease.tenant, lease.subject)

    async def sweep(self) -> NoReturn:
        """Periodically removes leftover folders. Without a shared volume, cleanup may run on the wrong replica."""
        while True:
            try:
                with contextlib.suppress(*OUTAGE_ERRORS):
                    await self._sweep_once()
            except OSError as error:
                logs.unexpected(error)
            await asyncio.sleep(_SWEEP_SECONDS)

    async def erase(self, tenant: str, user: str) -> None:
        """Removes a user's or tenant's folders on this replica. Others do so at their next sweep or use of a folder."""
        try:
            if user:
                await self.workspaces.remove_owner(tenant, user)
                await self._remove_unused(tenant, (await self.workspaces.private_executions()).get(tenant, ()))
            else:
                await self.workspaces.remove_tenant(tenant)
        except OSError as error:
            # Removal can fail while a process that was just stopped is still writing there.
            raise ErasureMustWait(f"a workspace that cannot be removed: {error.strerror}") from None

    async def _sweep_once(self) -> None:
        for tenant in await self.workspaces.tenants():
            async with self.database.transaction(service_caller(tenant), during_erasure=True) as tx:
                finished = await erasure_tombstones.finished(tx)
            await apply_erasures(self.workspaces.root, tenant, finished)
        for tenant, execution_ids in (await self.workspaces.private_executions()).items():
            await self._remove_unused(tenant, execution_ids)

    async def _remove_unused(self, tenant: str, execution_ids: Sequence[str]) -> None:
        async with self.database.transaction(service_caller(tenant), during_erasure=True) as tx:
            in_use = await queries.unended(tx, execution_ids)
        for execution_id in set(execution_ids) - in_use:
            await self.workspaces.remove_private(tenant, execution_id)
