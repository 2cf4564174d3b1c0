"""A transaction that takes one exchange with PostgreSQL for each read, and one for all of its writes.

It sends no BEGIN and holds no lock between statements. Each read enters the tenant by itself, and sees what is
committed, as it would in an ordinary transaction. The writes wait until the commit. That is a single statement, which
first checks that what they depend on has not changed. Work that does not fit this pattern, or that loses a race, is run
again in an ordinary transaction.
"""

import itertools
from collections.abc import Mapping
from datetime import datetime
from typing import Any

import asyncpg
import sqlalchemy as sa

from wakeline_chassis.database.pool import Connection
from wakeline_chassis.database.transaction import (
    ENTER_TENANT,
    Parameters,
    Query,
    Statement,
    Transaction,
    insert_into,
    merged,
)
from wakeline_chassis.identity.caller import Caller

# PostgreSQL runs the writes of a WITH clause after the main query, unless that reads their results.
_COMMIT = "SELECT {checks} WHERE ({{0}}) IS NOT NULL"
_LOST_RACE = (asyncpg.SerializationError, asyncpg.DeadlockDetectedError, asyncpg.UniqueViolationError)


class NeedsOrdinaryTransaction(Exception):
    """Ends an optimistic transaction that has written nothing, so that its work can be run again."""


class OptimisticTransaction(Transaction):
    def __init__(self, connection: Connection, caller: Caller, subjects: list[str]) -> None:
        super().__init__(connection, caller, None)
        self._scope = {"tenant": caller.tenant, "erasure_subjects": subjects}
        self._has_read = False
        # The work has gone on as if its writes had succeeded, or has read as if it held locks.
        self.has_assumed = False
        # The arguments of each condition, in the order in which they lock.
        self._conditions: dict[Statement, list[Any]] = {}
        self._can_commit_twice = True
        # The arguments of each write that waits for the commit.
        self._writes: dict[Statement, list[Any]] = {}

    @property
    def now(self) -> datetime:
        if self._now is None:
            raise NeedsOrdinaryTransaction
        return self._now

    def commit_only_if(self, condition: Statement, *, now: datetime | None = None, **values: Any) -> None:
        """Stands in for locking rows that were just read, at the database's time `now`.

        The condition runs before any write. It must lock those rows, and return whether they are unchanged.
        """
        if condition in self._conditions:
            raise NeedsOrdinaryTransaction
        self._now, self._conditions[condition] = self._now or now, condition.arguments(values | self._scope)

    def commit_once_if(self, condition: Statement, **values: Any) -> None:
        """Adds a condition that the writes make false. Sending the commit again is then safe, so it needs no read."""
        self.commit_only_if(condition, **values)
        self._can_commit_twice = False

    async def fetch(self, statement: Statement, **values: Any) -> list[asyncpg.Record]:
        # A read would not see the writes that are waiting.
        if self._writes or not isinstance(statement, Query):
            raise NeedsOrdinaryTransaction
        self._has_read, self.has_assumed = True, bool(self._conditions)
        alone = statement.entering_tenant
        return await self._connection.read_alone(alone.sql, alone.arguments(values | self._scope))

    async def execute(self, statement: sa.Executable, parameters: Parameters = None) -> sa.CursorResult[Any]:
        raise NeedsOrdinaryTransaction

    async def write(self, *statements: Statement, **values: Any) -> None:
        values |= self._scope
        for statement in statements:
            # One statement cannot change a row twice.
            if statement in self._writes:
                raise NeedsOrdinaryTransaction
            self._writes[statement], self.has_assumed = statement.arguments(values), True

    async def insert(self, table: sa.Table, *rows: Mapping[str, Any]) -> None:
        for row in rows:
            await self.write(insert_into(table, tuple(row)), **row, tenant_id=self.tenant)

    async def insert_new(self, table: sa.Table, row: Mapping[str, Any]) -> bool:
        """Assumes that the key is free. If it is not, the commit fails."""
        await self.insert(table, row)
        return True

    async def commit(self) -> None:
        await self._write_events_and_work()
        if not self.has_assumed:
            return
        # Without a write, nothing checks the condition. Without a read, the connection may have died in the pool.
        if not (self._writes and (self._has_read or not self._can_commit_twice)):
            raise NeedsOrdinaryTransaction
        checks = ", ".join(f"fail_unless(({{{number + 1}}}))" for number in range(len(self._conditions)))
        sql = merged(tuple(self._writes), _COMMIT.format(checks=checks), (ENTER_TENANT, *self._conditions))
        arguments = [ENTER_TENANT.arguments(self._scope), *self._conditions.values(), *self._writes.values()]
        send = self._connection.fetch if self._can_commit_twice else self._connection.read_alone
        try:
            await send(sql, list(itertools.chain(*arguments)))
        except _LOST_RACE:
            raise NeedsOrdinaryTransaction from None
