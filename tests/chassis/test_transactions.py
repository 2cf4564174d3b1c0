import asyncio
import random

import pytest
import sqlalchemy as sa

from tests.support.sql import sql
from tests.support.waiting import soon
from wakeline.trajectory.v1.events_pb2 import RunCompleted
from wakeline_chassis.database.engine import DatabaseUnavailable
from wakeline_chassis.database.tables import inbox, outbox
from wakeline_chassis.database.transaction import Statement
from wakeline_chassis.identity.caller import service_caller


async def write(database, tenant, name, then=None):
    async with database.transaction(service_caller(tenant)) as tx:
        await tx.insert(inbox, {"event_id": name, "receive_time": tx.now})
        tx.emit(RunCompleted(run_id=name))
        if then:
            await then(tx)


async def stored(database, tenant):
    async with database.transaction(service_caller(tenant)) as tx:
        events = {RunCompleted.FromString(row.payload).run_id for row in await tx.all(outbox.select())}
        return {row.event_id for row in await tx.all(inbox.select())}, events


async def test_a_failure_leaves_neither_the_state_nor_its_event(database):
    async def fail(_):
        raise KeyError

    await write(database, "failing", "kept")
    with pytest.raises(KeyError):
        await write(database, "failing", "lost", fail)
    assert await stored(database, "failing") == ({"kept"}, {"kept"})


@pytest.mark.parametrize("seconds", [25, 0], ids=["in a statement", "between statements"])
async def test_a_cancellation_is_not_lost_when_the_connection_is_too(database, admin_url, seconds):
    async def stall(tx):
        await tx.fetch(Statement(f"SELECT pg_sleep({seconds})"))
        await asyncio.Event().wait()

    sleeping = "FROM pg_stat_activity WHERE datname = current_database() AND query LIKE 'SELECT pg_sleep%'"
    writing = asyncio.create_task(write(database, "cut", "x", stall))
    await soon(lambda: sql(admin_url, f"SELECT {sleeping}"))
    # This blocks the loop, so the task learns of its cancellation first.
    sql(admin_url, f"SELECT pg_terminate_backend(pid, 20000) {sleeping}")
    writing.cancel()
    await asyncio.wait([writing])
    assert (writing.cancelled(), await stored(database, "cut")) == (True, (set(), set()))


async def test_cancellation_at_any_moment_leaves_no_partial_write_and_leaks_no_connection(database, admin_url):
    moments = random.Random(7)
    for number in range(150):
        writing = asyncio.create_task(write(database, "hasty", str(number)))
        await asyncio.wait([writing], timeout=moments.uniform(0, 0.012))
        writing.cancel()
        await asyncio.wait([writing])

    open_transactions = "SELECT FROM pg_stat_activity WHERE datname = current_database() AND state LIKE 'idle in%'"
    await soon(lambda: not sql(admin_url, open_transactions))
    state, events = await stored(database, "hasty")
    assert state == events
    assert len(state) < 150

    # All three connections of the pool can still be held at once.
    everyone_in = asyncio.Barrier(3)
    await asyncio.wait_for(
        asyncio.gather(*(write(database, t, "last", lambda _: everyone_in.wait()) for t in "abc")), 20
    )


async def test_one_tenant_cannot_hold_every_connection(database):
    release, entered = asyncio.Event(), []

    async def hold(tx):
        entered.append(tx)
        await release.wait()

    greedy = asyncio.gather(*(write(database, "greedy", str(number), hold) for number in range(10)))
    await soon(lambda: len(entered) == 2)
    await write(database, "quiet", "served")
    assert len(entered) == 2
    release.set()
    await greedy


async def test_a_lost_connection_is_unavailable_and_the_next_call_works(database):
    async def lose(tx):
        await tx.execute(sa.text("SELECT pg_terminate_backend(pg_backend_pid())"))

    with pytest.raises(DatabaseUnavailable):
        await write(database, "cut", "lost", lose)
    await write(database, "cut", "kept")
    assert await stored(database, "cut") == ({"kept"}, {"kept"})


async def test_a_connection_that_died_in_the_pool_fails_no_call(database, roles, admin_url):
    await write(database, "idle", "before")
    async with database.across_tenants():
        pass
    others = "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = current_database()"
    sql(admin_url, f"{others} AND pid <> pg_backend_pid()")
    await write(database, "idle", "after")
    async with database.across_tenants() as connection:
        assert await connection.scalar(sa.select(1)) == 1
