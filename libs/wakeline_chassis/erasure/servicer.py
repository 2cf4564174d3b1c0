"""`ErasureService`."""

import time
from dataclasses import dataclass

from wakeline.erasure.v1 import service_pb2 as pb
from wakeline_chassis.database.database import Database
from wakeline_chassis.database.tombstones import Tombstone, finish, tombstones
from wakeline_chassis.erasure import sweep
from wakeline_chassis.erasure.hooks import ErasureHooks, ErasureMustWait
from wakeline_chassis.erasure.transaction_barrier import wait_for_open_transactions
from wakeline_chassis.errors import AlreadyExists, InvalidArgument, NotFound
from wakeline_chassis.identity.caller import Caller, service_caller
from wakeline_chassis.identity.erasure_subject import ERASED_USER, subject_of

SERVICE = pb.DESCRIPTOR.services_by_name["ErasureService"]

# A call begins no batch after this long.
_CALL_SECONDS = 1


class ErasureExists(AlreadyExists):
    reason = "ERASURE_EXISTS"
    message = "An erasure of someone else has this id."


class TenantNotFound(NotFound):
    reason = "TENANT_NOT_FOUND"
    message = "A caller can erase no tenant but its own."


@dataclass(frozen=True)
class ErasureServicer:
    database: Database
    holdings: ErasureHooks
    platform: str = ""

    async def Erase(self, request: pb.EraseRequest, caller: Caller) -> pb.EraseResponse:
        _check(request, caller)
        # Not as the caller, who may be the one to be erased, and must leave no new trace.
        service = service_caller(caller.tenant)
        stage = await self._begin(request, service)
        response = pb.EraseResponse(platform=self.platform, tenant=caller.tenant, stage=stage)
        if response.stage == pb.STAGE_CLOSED and request.goal >= pb.STAGE_EMPTY:
            try:
                await self._empty(request.user, service, response)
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
            stored = await tombstones.find(tx, erasure_id=request.erasure_id)
        if stored is None:
            return pb.STAGE_UNSPECIFIED
        if stored.subject != new.subject:
            raise ErasureExists
        return pb.STAGE_FINISHED if stored.finish_time else pb.STAGE_CLOSED

    async def _empty(self, user: str, service: Caller, progress: pb.EraseResponse) -> None:
        await wait_for_open_transactions(self.database, service)
        deadline = time.monotonic() + _CALL_SECONDS
        while count := await self._batch(user, service):
            progress.rows += count
            if time.monotonic() > deadline:
                return
        if self.holdings.erase_files:
            await self.holdings.erase_files(service.tenant, user)
        progress.stage = pb.STAGE_EMPTY

    async def _batch(self, user: str, service: Caller) -> int:
        async with self.database.transaction(service, during_erasure=True) as tx:
            if not user:
                return await sweep.of_tenant(tx, self.holdings)
            if not (count := await sweep.of_user(tx, self.holdings, user)):
                await sweep.check_unowned(tx, self.holdings, user)
            return count


def _check(request: pb.EraseRequest, caller: Caller) -> None:
    if bool(request.user) == bool(request.tenant):
        raise InvalidArgument({"user": "or else tenant is required, and not both"})
    if request.user == ERASED_USER:
        raise InvalidArgument({"user": "is the name that stands in for erased users"})
    if request.tenant not in ("", caller.tenant):
        raise TenantNotFound
