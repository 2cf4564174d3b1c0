"""A transaction in one tenant, which knows its caller and commits events and scheduled work along with its writes."""

import asyncio
import functools
import uuid
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, cast

import asyncpg
import sqlalchemy as sa
from google.protobuf.message import Message
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.dialects.postgresql.asyncpg import dialect
from sqlalchemy.ext.asyncio import AsyncConnection

from wakeline_chassis.database.tables import outbox, work
from wakeline_chassis.identity.caller import Caller
from wakeline_chassis.telemetry import traces

Row = sa.Row[*tuple[Any, ...]]
Parameters = Mapping[str, Any] | Sequence[Mapping[str, Any]] | None

_schedule = insert(work)
_schedule = _schedule.on_conflict_do_update(
    index_elements=work.primary_key.columns,
    set_={
        "due_time": sa.func.least(work.c.due_time, _schedule.excluded.due_time),
        "traceparent": _schedule.excluded.traceparent,
    },
)


# Cached, because building a statement and finding its compiled form cost as much as running it.
@functools.cache
def _insert(table: sa.Table) -> sa.Insert:
    return table.insert()


@functools.cache
def _insert_new(table: sa.Table) -> sa.Insert:
    return insert(table).on_conflict_do_nothing()


class Statement:
    """Precompiled SQL for hot paths, which bypasses SQLAlchemy's overhead. Parameters are named, as in `:tenant`.

    Column types are not converted, so `UserText` and `Proto` values are passed and returned as bytes.
    """

    def __init__(self, sql: str | sa.Update) -> None:
        clause = sa.text(sql) if isinstance(sql, str) else sql
        compiled = clause.compile(dialect=dialect())  # type: ignore[no-untyped-call]
        self.sql = compiled.string
        self._names = compiled.positiontup or ()

    def arguments(self, values: Mapping[str, Any]) -> list[Any]:
        return [values[name] for name in self._names]


class Transaction:
    def __init__(self, connection: AsyncConnection, caller: Caller, now: datetime) -> None:
        self._connection = connection
        self.caller = caller
        # The database's clock, on which all replicas agree.
        self.now = now
        self.events: list[Message] = []
        self.due: dict[tuple[str, str], datetime] = {}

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
        return await self._connection.execute(statement, parameters)

    async def fetch(self, statement: Statement, **values: Any) -> list[asyncpg.Record]:
        """Runs a precompiled statement directly on asyncpg, binding `:tenant` to this transaction's tenant."""
        try:
            return await self._driver.fetch(statement.sql, *statement.arguments({**values, "tenant": self.tenant}))
        except (asyncio.CancelledError, TimeoutError):
            # Drop the connection, as `execute` does. A rollback would wait for the statement, on a silent server too.
            await self._connection.invalidate()
            raise

    @functools.cached_property
    def _driver(self) -> "asyncpg.Connection[asyncpg.Record]":
        """The underlying asyncpg connection. Its transaction is already open, because setting the tenant began it."""
        pooled = cast("sa.Connection", self._connection.sync_connection).connection
        return cast("asyncpg.Connection[asyncpg.Record]", pooled.driver_connection)

    async def first(self, statement: sa.Executable) -> Row | None:
        return (await self.execute(statement)).first()

    async def all(self, statement: sa.Executable) -> Sequence[Row]:
        return (await self.execute(statement)).all()

    async def insert(self, table: sa.Table, *rows: Mapping[str, Any]) -> None:
        if rows:
            await self.execute(_insert(table), [{**row, "tenant_id": self.tenant} for row in rows])

    async def insert_new(self, table: sa.Table, row: Mapping[str, Any]) -> bool:
        """Inserts a row unless its key exists, and returns whether it did. Waits for any concurrent insert."""
        return (await self.execute(_insert_new(table), {**row, "tenant_id": self.tenant})).rowcount == 1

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
        traceparent = traces.traceparent() if self.events or self.due else ""
        common = {"traceparent": traceparent, "create_time": self.now}
        await self.insert(outbox, *({**_outbox_row(event), **common} for event in self.events))
        for (kind, subject), due in sorted(self.due.items()):
            row = {"kind": kind, "subject": subject, "due_time": due, "failures": 0, "traceparent": traceparent}
            await self.execute(_schedule, {**row, "tenant_id": self.tenant})
        await self._connection.commit()


def _outbox_row(event: Message) -> dict[str, object]:
    return {"event_id": uuid.uuid4().hex, "type": event.DESCRIPTOR.full_name, "payload": event.SerializeToString()}
