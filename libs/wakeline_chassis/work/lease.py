"""Leases on background jobs: claiming, renewing and releasing one, and fencing transactions by it."""

import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Self, TypeVar

import sqlalchemy as sa

from wakeline_chassis.database.database import Database
from wakeline_chassis.database.optimistic_transaction import OptimisticTransaction
from wakeline_chassis.database.tables import work, work_available
from wakeline_chassis.database.transaction import Statement, Transaction
from wakeline_chassis.identity.caller import service_caller
from wakeline_chassis.identity.erasure_subject import ErasureUnderWay

T = TypeVar("T")

# Built once, because they run at every step of every piece of work, and building costs more than running.
_LENGTH = sa.bindparam("length", type_=sa.Interval)
_WANTED = sa.and_(
    work.c.kind == sa.bindparam("of_kind"), work.c.tenant_id != sa.all_(sa.bindparam("skip", type_=sa.ARRAY(sa.Text)))
)
_OLDEST = (
    sa.select(*work.primary_key)
    .where(_WANTED, work_available <= sa.func.now())
    .order_by(work_available)
    .limit(1)
    .with_for_update(skip_locked=True)
    .cte()
)
_TAKE = (
    work.update()
    .where(*(key == _OLDEST.c[key.name] for key in work.primary_key))
    .values(lease_id=sa.bindparam("new_id"), lease_end_time=sa.func.now() + _LENGTH, due_time=None)
    .returning(work.c.lease_id, work.c.tenant_id, work.c.kind, work.c.subject, work.c.failures, work.c.traceparent)
)
_KEYS = (
    sa.func.unnest(
        *(sa.bindparam(name, type_=sa.ARRAY(sa.Text)) for name in ("tenants", "subjects")),
        sa.bindparam("lease_ids", type_=sa.ARRAY(sa.Uuid)),
    )
    .table_valued("tenant_id", "subject", "lease_id")
    .render_derived()
)
_STILL_HELD = sa.select(work).where(
    work.c.kind == sa.bindparam("of_kind"),
    *(work.c[name] == _KEYS.c[name] for name in ("tenant_id", "subject", "lease_id")),
)
# Waiting for one row lock while holding others could deadlock. A skipped row is renewed next time.
_UNLOCKED = _STILL_HELD.with_for_update(of=work, skip_locked=True).cte()
_RENEW_ALL = _STILL_HELD.with_only_columns(work.c.lease_id).add_cte(
    work.update()
    .where(*(key == _UNLOCKED.c[key.name] for key in work.primary_key))
    .values(lease_end_time=sa.func.clock_timestamp() + sa.bindparam("length", type_=sa.Interval))
    .cte()
)
_SECONDS_UNTIL_DUE = sa.select(sa.extract("epoch", sa.func.min(work_available) - sa.func.now())).where(_WANTED)
_HELD = sa.and_(
    work.c.tenant_id == sa.bindparam("of_tenant"),
    work.c.kind == sa.bindparam("of_kind"),
    work.c.subject == sa.bindparam("of_subject"),
    work.c.lease_id == sa.bindparam("held_as"),
)
_RENEW = work.update().where(_HELD).values(lease_end_time=sa.func.clock_timestamp() + _LENGTH)
_RENEW_IN_TENANT = Statement(_RENEW.returning(work.c.kind))
_LOCK_IF_HELD = Statement(sa.select(sa.true()).select_from(work).where(_HELD).with_for_update(key_share=True))
_FINISH = work.delete().where(_HELD, work.c.due_time.is_(None))
_RELEASE = (
    work.update()
    .where(_HELD)
    .values(
        lease_id=None,
        lease_end_time=None,
        due_time=sa.func.least(work.c.due_time, sa.func.now() + sa.bindparam("again_in", type_=sa.Interval)),
        failures=sa.bindparam("failures_now"),
    )
)


class LeaseLost(Exception):
    """This replica no longer holds the job's lease, and must stop working on the job."""


@dataclass(frozen=True, slots=True)
class Lease:
    database: Database
    length: timedelta
    lease_id: uuid.UUID
    tenant: str
    kind: str
    subject: str
    failures: int
    traceparent: str

    @classmethod
    async def claim(
        cls, database: Database, kind: str, length: timedelta, skip: Collection[str]
    ) -> Self | float | None:
        """Leases the longest-overdue job. If none is due, returns the seconds until one is, or None if never."""
        wanted = {"of_kind": kind, "skip": list(skip)}
        terms = {"new_id": uuid.uuid4(), "length": length}
        async with database.across_tenants() as connection:
            if row := (await connection.execute(_TAKE, wanted | terms)).first():
                return cls(database, length, *row)
            seconds = await connection.scalar(_SECONDS_UNTIL_DUE, wanted)
        return None if seconds is None else float(seconds)

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[Transaction]:
        """Opens a transaction in the job's tenant that renews the lease, and commits only if it is still held."""
        try:
            async with self.database.transaction(service_caller(self.tenant)) as tx:
                yield tx
                await self._fence(tx)
        except ErasureUnderWay:
            raise LeaseLost from None

    async def run_optimistically(self, work: Callable[[Transaction], Awaitable[T]]) -> T:
        """Like `transaction`, for work that may run twice and fits an `OptimisticTransaction`."""

        async def fenced(tx: Transaction) -> T:
            result = await work(tx)
            await self._fence(tx)
            return result

        try:
            return await self.database.run_optimistically(service_caller(self.tenant), fenced)
        except ErasureUnderWay:
            raise LeaseLost from None

    async def _fence(self, tx: Transaction) -> None:
        """Renews the lease. Do it last, because schedulers also lock this row last. Another order could deadlock."""
        if isinstance(tx, OptimisticTransaction):
            tx.commit_only_if(_LOCK_IF_HELD, **self._key())
            await tx.write(_RENEW_IN_TENANT, **self._key(), length=self.length)
        elif not await tx.fetch(_RENEW_IN_TENANT, **self._key(), length=self.length):
            raise LeaseLost

    @staticmethod
    async def renew_all(leases: Sequence["Lease"]) -> list["Lease"]:
        """Renews all of one worker's leases in a single statement, and returns those that were lost."""
        keys = {
            "tenants": [lease.tenant for lease in leases],
            "subjects": [lease.subject for lease in leases],
            "lease_ids": [lease.lease_id for lease in leases],
        }
        async with leases[0].database.across_tenants() as connection:
            held = set(
                await connection.scalars(_RENEW_ALL, {"of_kind": leases[0].kind, "length": leases[0].length, **keys})
            )
        return [lease for lease in leases if lease.lease_id not in held]

    async def renew(self) -> None:
        async with self.database.across_tenants() as connection:
            if not (await connection.execute(_RENEW, self._key() | {"length": self.length})).rowcount:
                raise LeaseLost

    async def release(self, *, again_in: float | None = None, failed: bool = False) -> None:
        """Gives up the lease. The job is deleted, unless `again_in` is given or it was rescheduled while it ran."""
        async with self.database.across_tenants() as connection:
            if again_in is None and (await connection.execute(_FINISH, self._key())).rowcount:
                return
            again = {
                "again_in": None if again_in is None else timedelta(seconds=again_in),
                "failures_now": self.failures + 1 if failed else 0,
            }
            await connection.execute(_RELEASE, self._key() | again)

    def _key(self) -> dict[str, Any]:
        return {"of_tenant": self.tenant, "of_kind": self.kind, "of_subject": self.subject, "held_as": self.lease_id}
