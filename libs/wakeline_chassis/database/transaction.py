"""A transaction in one tenant, which knows its caller and commits events and scheduled work along with its writes."""

import copy
import functools
import re
import uuid
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, cast

import asyncpg
import sqlalchemy as sa
from google.protobuf.message import Message
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.dialects.postgresql.asyncpg import dialect

from wakeline_chassis.database.pool import Connection
from wakeline_chassis.database.tables import work
from wakeline_chassis.identity.caller import Caller
from wakeline_chassis.telemetry import traces

Row = sa.Row[*tuple[Any, ...]]
Select = sa.Select[*tuple[Any, ...]]
Parameters = Mapping[str, Any] | Sequence[Mapping[str, Any]] | None

DIALECT = dialect()  # type: ignore[no-untyped-call]
_PARAMETER = re.compile(r"\$(\d+)")


class Statement:
    """Precompiled SQL for hot paths, which bypasses SQLAlchemy's overhead. Parameters are named, as in `:tenant`.

    A parameter that has a column's type is converted. Results are not, so `UserText` and `Proto` come back as bytes.
    """

    def __init__(self, sql: str | sa.Update | sa.Insert | Select) -> None:
        compiled = (sa.text(sql) if isinstance(sql, str) else sql).compile(dialect=DIALECT)
        self.sql = compiled.string
        self.names = compiled.positiontup or ()
        types = (compiled.binds[name].type.dialect_impl(DIALECT) for name in self.names)
        converters = (each.bind_processor(DIALECT) for each in types)
        self._converters = [(index, convert) for index, convert in enumerate(converters) if convert]

    def arguments(self, values: Mapping[str, Any]) -> list[Any]:
        arguments = [values[name] for name in self.names]
        for index, convert in self._converters:
            arguments[index] = convert(arguments[index])
        return arguments


class Query(Statement):
    """A statement that neither writes nor locks, and so can also run outside a transaction."""

    @functools.cached_property
    def entering_tenant(self) -> Statement:
        entering = copy.copy(self)
        # PostgreSQL checks a constant condition before it reads a row, and OFFSET 0 keeps this one apart from the
        # query's own. In any other order, row-level security would hide every row.
        entering.sql = f"""
            SELECT * FROM (SELECT * FROM ({self.sql}) AS query OFFSET 0) AS found
            WHERE ({_renumbered(ENTER_TENANT.sql, len(self.names))}) IS NOT NULL
        """  # noqa: S608
        entering.names = [*self.names, *ENTER_TENANT.names]
        return entering


@functools.cache
def insert_into(table: sa.Table, names: tuple[str, ...], *, if_new: bool = False) -> Statement:
    values = {name: sa.bindparam(name, type_=table.c[name].type) for name in ("tenant_id", *names)}
    statement = insert(table).values(values).inline()
    return Statement(statement.on_conflict_do_nothing().returning(sa.true()) if if_new else statement)


@functools.cache
def merged(writes: tuple[Statement, ...], main: str = "SELECT", subqueries: tuple[Statement, ...] = ()) -> str:
    """Returns one statement that makes all the writes. It takes the arguments of `main`'s subqueries, then theirs."""
    parts, taken = [], 0
    for statement in (*subqueries, *writes):
        parts.append(_renumbered(statement.sql, taken))
        taken += len(statement.names)
    clauses = ", ".join(f"write_{number} AS ({sql})" for number, sql in enumerate(parts[len(subqueries) :]))
    return f"WITH {clauses} {main.format(*parts)}"


def _renumbered(sql: str, taken: int) -> str:
    return _PARAMETER.sub(lambda number: f"${int(number[1]) + taken}", sql)


ENTER_TENANT = Statement("SELECT enter_tenant(:tenant, :erasure_subjects)")
_EMIT = Statement(
    """
    INSERT INTO outbox (tenant_id, traceparent, create_time, event_id, type, payload)
    SELECT CAST(:tenant AS text), CAST(:traceparent AS text), now(), *
    FROM unnest(CAST(:event_ids AS text[]), CAST(:types AS text[]), CAST(:payloads AS bytea[]))
    """
)
_SCHEDULE = Statement(
    """
    INSERT INTO work (tenant_id, traceparent, failures, kind, subject, due_time)
    SELECT CAST(:tenant AS text), CAST(:traceparent AS text), 0, *
    FROM unnest(CAST(:kinds AS text[]), CAST(:jobs AS text[]), CAST(:due_times AS timestamptz[]))
    ON CONFLICT (tenant_id, kind, subject) DO UPDATE
    SET due_time = least(work.due_time, excluded.due_time), traceparent = excluded.traceparent
    """
)


class Transaction:
    def __init__(self, connection: Connection, caller: Caller, now: datetime | None) -> None:
        self._connection = connection
        self.caller = caller
        self._now = now
        self.events: list[Message] = []
        self.due: dict[tuple[str, str], datetime] = {}

    @property
    def now(self) -> datetime:
        """The database's clock, on which all replicas agree."""
        return cast("datetime", self._now)

    @property
    def tenant(self) -> str:
        return self.caller.tenant

    def in_tenant(self, table: sa.Table, **equal: object) -> sa.ColumnElement[bool]:
        """Builds a condition for the tenant's rows that have these column values, whichever user owns them."""
        return sa.and_(table.c.tenant_id == self.tenant, *(table.c[name] == equal[name] for name in equal))

    def visible(self, table: sa.Table, **equal: object) -> sa.ColumnElement[bool]:
        """Builds a condition for the rows that have these column values and that the caller may see."""
        if self.caller.sees_whole_tenant:
            return self.in_tenant(table, **equal)
        return self.in_tenant(table, **equal) & (table.c.owner == self.caller.user)

    async def execute(self, statement: sa.Executable, parameters: Parameters = None) -> sa.CursorResult[Any]:
        return await self._connection.core.execute(statement, parameters)

    async def fetch(self, statement: Statement, **values: Any) -> list[asyncpg.Record]:
        """Runs a precompiled statement directly on asyncpg, binding `:tenant` to this transaction's tenant."""
        return await self._connection.fetch(statement.sql, statement.arguments({**values, "tenant": self.tenant}))

    async def write(self, *statements: Statement, **values: Any) -> None:
        """Runs plain INSERTs, UPDATEs or DELETEs as one statement, in which none sees what another does."""
        values["tenant"] = self.tenant
        arguments = [argument for statement in statements for argument in statement.arguments(values)]
        await self._connection.fetch(merged(statements), arguments)

    async def first(self, statement: sa.Executable) -> Row | None:
        return (await self.execute(statement)).first()

    async def all(self, statement: sa.Executable) -> Sequence[Row]:
        return (await self.execute(statement)).all()

    async def insert(self, table: sa.Table, *rows: Mapping[str, Any]) -> None:
        if rows:
            statement = insert_into(table, tuple(rows[0]))
            arguments = [statement.arguments({**row, "tenant_id": self.tenant}) for row in rows]
            await self._connection.execute_many(statement.sql, arguments)

    async def insert_new(self, table: sa.Table, row: Mapping[str, Any]) -> bool:
        """Inserts a row unless its key exists, and returns whether it did. Waits for any concurrent insert."""
        statement = insert_into(table, tuple(row), if_new=True)
        return bool(await self._connection.fetch(statement.sql, statement.arguments({**row, "tenant_id": self.tenant})))

    def emit(self, event: Message) -> None:
        """Adds an event to the outbox. It is published, at least once, only if this transaction commits."""
        self.events.append(event)

    def schedule(self, kind: str, subject: str, due: datetime | None = None) -> None:
        """Schedules a background job on `subject`, by `due` at the latest. A running job runs again afterwards."""
        due = due or self.now
        self.due[kind, subject] = min(due, self.due.get((kind, subject), due))

    async def unschedule(self, kind: str, subject: str) -> None:
        """Cancels scheduled work. A worker that is running it loses its lease, commits nothing more, and is stopped."""
        await self.execute(work.delete().where(self.in_tenant(work, kind=kind, subject=subject)))

    async def commit(self) -> None:
        await self._write_events_and_work()
        await self._connection.commit()

    async def _write_events_and_work(self) -> None:
        statements, values = [], dict[str, Any]()
        if self.events:
            statements.append(_EMIT)
            values["event_ids"] = [uuid.uuid4().hex for _ in self.events]
            values["types"] = [event.DESCRIPTOR.full_name for event in self.events]
            values["payloads"] = [event.SerializeToString() for event in self.events]
        if self.due:
            statements.append(_SCHEDULE)
            # Sorted order keeps concurrent schedulers from deadlocking.
            rows = sorted((kind, subject, due) for (kind, subject), due in self.due.items())
            values["kinds"], values["jobs"], values["due_times"] = zip(*rows, strict=True)
        if statements:
            await self.write(*statements, **values, traceparent=traces.traceparent())
