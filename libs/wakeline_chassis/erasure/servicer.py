"""Implements `ErasureService`: blocks a user or a tenant, deletes its rows in batches, and records a tombstone."""

import asyncio
import time
from dataclasses import dataclass

import sqlalchemy as sa

from wakeline.erasure.v1 import service_pb2 as pb
from wakeline_chassis.database import tables
from wakeline_chassis.database.database import Database
from wakeline_chassis.database.erasure_tombstones import Tombstone, finish, tombstones
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.erasure import batches
from wakeline_chassis.erasure.hooks import ErasureHooks, ErasureMustWait
from wakeline_chassis.errors import AlreadyExists, FailedPrecondition, InvalidArgument, NotFound
from wakeline_chassis.events import stored_event_edits
from wakeline_chassis.identity.caller import Caller, service_caller
from wakeline_chassis.identity.erasure_subject import ERASED_USER, subject_of

SERVICE = pb.DESCRIPTOR.services_by_name["ErasureService"]

# A call starts no new batch after this long.
_CALL_SECONDS = 1
_BARRIER_TIMEOUT_SECONDS = 20
_BARRIER_POLL_SECONDS = 0.02
# Each transaction holds a lock on its own virtual id. Watching those costs the writers nothing.
_OPEN_TRANSACTIONS = sa.text(
    """
    SELECT pid, virtualxid FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'virtualxid' AND usename = current_user AND pid <> pg_backend_pid()
    """
)


class ErasureExists(AlreadyExists):
    reason = "ERASURE_EXISTS"
    message = "This id belongs to the erasure of another user or tenant."


class ErasureIncomplete(FailedPrecondition):
    reason = "ERASURE_INCOMPLETE"


class TenantNotFound(NotFound):
    reason = "TENANT_NOT_FOUND"
    message = "A caller can erase only its own tenant."


@dataclass(frozen=True)
class ErasureServicer:
    database: Database
    hooks: ErasureHooks
    platform: str = ""

    async def Erase(self, request: pb.EraseRequest, caller: Caller) -> pb.EraseResponse:
        _check(request, caller)
        # Act as the service: the caller may be the user being erased, and must leave no new trace.
        service = service_caller(caller.tenant)
        stage = await self._begin(request, service)
        response = pb.EraseResponse(platform=self.platform, tenant=caller.tenant, stage=stage)
        if response.stage == pb.STAGE_CLOSED and request.goal >= pb.STAGE_EMPTY:
            try:
                await self._erase_data(request.user, service, response)
            except ErasureMustWait as cause:
                response.waiting_for = str(cause)
        if response.stage == pb.STAGE_EMPTY and request.goal == pb.STAGE_FINISHED:
            async with self.database.transaction(service, during_erasure=True) as tx:
                await finish(tx, subject_of(request.user))
            response.stage = pb.STAGE_FINISHED
        return response

    async def _begin(self, request: pb.EraseRequest, service: Caller) -> pb.Stage.ValueType:
        new = Tombstone(subject_of(request.user), request.erasure_id)
        async with self.database.transaction(service, during_erasure=True) as tx:
            if request.goal:
                await tombstones.insert_new(tx, new)
            tombstone = await tombstones.find(tx, erasure_id=request.erasure_id)
        if tombstone is None:
            return pb.STAGE_UNSPECIFIED
        if tombstone.subject != new.subject:
            raise ErasureExists
        return pb.STAGE_FINISHED if tombstone.finish_time else pb.STAGE_CLOSED

    async def _erase_data(self, user: str, service: Caller, progress: pb.EraseResponse) -> None:
        await self._wait_for_open_transactions(service)
        deadline = time.monotonic() + _CALL_SECONDS
        while count := await self._erase_batch(user, service):
            progress.rows += count
            if time.monotonic() > deadline:
                return
        if user and self.hooks.erase_copies:
            await self.hooks.erase_copies(service.tenant)
        if self.hooks.erase_files:
            await self.hooks.erase_files(service.tenant, user)
        progress.stage = pb.STAGE_EMPTY

    async def _wait_for_open_transactions(self, service: Caller) -> None:
        """Waits for the transactions that began before the erasure, because they may still write the erased data."""
        deadline, earlier = time.monotonic() + _BARRIER_TIMEOUT_SECONDS, await self._open_transactions(service)
        while earlier:
            if time.monotonic() > deadline:
                raise ErasureMustWait("a long transaction to end")
            await asyncio.sleep(_BARRIER_POLL_SECONDS)
            earlier &= await self._open_transactions(service)

    async def _open_transactions(self, service: Caller) -> set[tuple[int, str]]:
        async with self.database.transaction(service, during_erasure=True) as tx:
            return {(row.pid, row.virtualxid) for row in await tx.all(_OPEN_TRANSACTIONS)}

    async def _erase_batch(self, user: str, service: Caller) -> int:
        async with self.database.transaction(service, during_erasure=True) as tx:
            if not user:
                return await _erase_tenant_batch(tx, self.hooks)
            if not (count := await _erase_user_batch(tx, self.hooks, user)):
                await _check_nothing_is_left(tx, self.hooks, user)
            return count


def _check(request: pb.EraseRequest, caller: Caller) -> None:
    if bool(request.user) == bool(request.tenant):
        raise InvalidArgument({"user": "or tenant is required, but not both"})
    if request.user == ERASED_USER:
        raise InvalidArgument({"user": "is the name that stands in for erased users"})
    if request.tenant not in ("", caller.tenant):
        raise TenantNotFound


async def _erase_tenant_batch(tx: Transaction, hooks: ErasureHooks) -> int:
    """Erases one batch of a tenant's rows. Scheduled work goes first, which revokes the leases of running workers."""
    if count := await batches.delete(tx, tables.work):
        return count
    if hooks.check_tenant:
        await hooks.check_tenant(tx)
    shared = [table for table in batches.children_first(tables.metadata) if table is not tables.erasures]
    return await batches.delete_in_order(tx, [*batches.children_first(hooks.metadata), *shared], lambda _: sa.true())


async def _erase_user_batch(tx: Transaction, hooks: ErasureHooks, user: str) -> int:
    """Erases one batch of a user's rows. The user's events go last, because erasing the rest may emit some."""
    return (
        await hooks.erase_user(tx, user)
        or await stored_event_edits.erase_owner(tx, tables.outbox, user)
        or await stored_event_edits.erase_owner(tx, tables.parked_events, user)
    )


async def _check_nothing_is_left(tx: Transaction, hooks: ErasureHooks, user: str) -> None:
    """Raises `ErasureIncomplete` if any table still has rows that the user owns, in case the service forgot one."""
    for table in hooks.metadata.sorted_tables:
        if "owner" in table.c and await batches.exists(tx, table, table.c.owner == user):
            raise ErasureIncomplete(f"The table {table.name} still has rows of the user's. Erase them again.")
