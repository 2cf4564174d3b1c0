"""Stores each installation's rate limit pause, write spacing and read budget, which all replicas obey."""

import asyncio
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from wakeline_chassis.database.database import Database
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.identity.caller import service_caller
from wakeline_github_publisher.store.tables import throttles


async def create(tx: Transaction, connection_id: str) -> None:
    times = {"resume_time": tx.now, "next_write_time": tx.now, "next_read_time": datetime.fromtimestamp(0, UTC)}
    await tx.insert(throttles, {"connection_id": connection_id, **times})


@dataclass(frozen=True, slots=True)
class Throttle:
    database: Database
    tenant: str
    connection_id: str
    write_interval: timedelta

    async def seconds_paused(self) -> float:
        async with self.database.transaction(service_caller(self.tenant)) as tx:
            row = (await tx.execute(throttles.select().where(self._this(tx)))).one()
        return max(float((row.resume_time - tx.now).total_seconds()), 0)

    async def pause(self, seconds: float) -> None:
        async with self.database.transaction(service_caller(self.tenant)) as tx:
            until = sa.func.greatest(throttles.c.resume_time, tx.now + timedelta(seconds=seconds))
            await tx.execute(throttles.update().where(self._this(tx)).values(resume_time=until))

    async def wait_to_write(self) -> None:
        """Reserves the installation's next write time and sleeps until then. The worker's slots bound the wait."""
        if not self.write_interval:
            return
        async with self.database.transaction(service_caller(self.tenant)) as tx:
            following = sa.func.greatest(throttles.c.next_write_time, tx.now) + self.write_interval
            taken = throttles.update().where(self._this(tx)).values(next_write_time=following)
            ours = (await tx.execute(taken.returning(throttles.c.next_write_time))).scalar_one() - self.write_interval
        await asyncio.sleep((ours - tx.now).total_seconds())

    async def seconds_until_read(self) -> float:
        """Returns how long a read that publishing does not need must wait for the installation's budget."""
        async with self.database.transaction(service_caller(self.tenant)) as tx:
            row = (await tx.execute(throttles.select().where(self._this(tx)))).one()
        return max(float((row.next_read_time - tx.now).total_seconds()), 0)

    async def spend_reads(self, count: int, interval: timedelta, *, saved: int) -> None:
        """Charges requests to a budget that earns one at each interval, and holds at most `saved` of them."""
        async with self.database.transaction(service_caller(self.tenant)) as tx:
            following = sa.func.greatest(throttles.c.next_read_time, tx.now - saved * interval) + count * interval
            await tx.execute(throttles.update().where(self._this(tx)).values(next_read_time=following))

    def _this(self, tx: Transaction) -> sa.ColumnElement[bool]:
        return tx.in_tenant(throttles, connection_id=self.connection_id)
