"""An optimistic transaction gives the guarantees of an ordinary one, and gives way to one where it cannot."""

import uuid
from datetime import UTC, datetime

import pytest

from tests.support.sql import sql
from wakeline.trajectory.v1.events_pb2 import RunCompleted
from wakeline_chassis.database.optimistic_transaction import OptimisticTransaction
from wakeline_chassis.database.tables import inbox
from wakeline_chassis.database.transaction import Query, Statement
from wakeline_chassis.errors import NotFound
from wakeline_chassis.identity.caller import Caller, Role, service_caller
from wakeline_chassis.identity.erasure_subject import ErasureUnderWay, subject_of

# It names no tenant, so only row-level security limits it.
END_OTHER_CONNECTIONS = """
    SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity
    WHERE datname = current_database() AND pid <> pg_backend_pid()
"""
EVERYTHING = Query("SELECT event_id FROM inbox ORDER BY event_id")
NOW = datetime(2026, 1, 1, tzinfo=UTC)


@pytest.fixture
def caller():
    return Caller(uuid.uuid4().hex, Role.MEMBER, "ann")


async def read(tx):
    return [event_id for (event_id,) in await tx.fetch(EVERYTHING)]


async def write(tx, name):
    tx.emit(RunCompleted(run_id=name))
    return await tx.insert_new(inbox, {"event_id": name, "receive_time": NOW})


async def read_and_write(tx, name):
    await read(tx)
    return await write(tx, name), isinstance(tx, OptimisticTransaction)


def stored(admin_url, caller):
    count = "SELECT count(*) FROM trajectory.{} WHERE tenant_id = $1"
    return [sql(admin_url, count.format(table), caller.tenant)[0][0] for table in ("inbox", "outbox")]


async def test_each_statement_sees_one_tenant_on_a_shared_connection(database, admin_url, caller):
    other = service_caller(uuid.uuid4().hex)
    for who, name in ((caller, "b"), (other, "theirs"), (caller, "a")):
        assert await database.run_optimistically(who, read_and_write, name) == (True, True)
    assert [await database.run_optimistically(who, read) for who in (caller, other)] == [["a", "b"], ["theirs"]]
    assert stored(admin_url, caller) == [2, 2]


async def test_a_key_that_is_taken_is_reported_as_in_an_ordinary_transaction(database, caller):
    await database.run_optimistically(caller, read_and_write, "a")
    assert await database.run_optimistically(caller, read_and_write, "a") == (False, False)


@pytest.mark.parametrize("then", ["writes", "reads", "refuses"])
async def test_nothing_that_rests_on_a_false_condition_is_kept(database, admin_url, caller, then):
    async def work(tx):
        if not isinstance(tx, OptimisticTransaction):
            return "again"
        await read(tx)
        tx.commit_only_if(Statement("SELECT false"), now=NOW)
        await (write(tx, "lost") if then == "writes" else read(tx))
        if then == "refuses":
            raise NotFound("It is gone.")
        return "wrong"

    assert await database.run_optimistically(caller, work) == "again"
    assert stored(admin_url, caller) == [0, 0]


async def test_work_that_can_commit_only_once_needs_no_read_even_on_a_dead_connection(database, admin_url, caller):
    is_first = Statement("SELECT NOT EXISTS (SELECT FROM inbox)")

    async def work(tx):
        if isinstance(tx, OptimisticTransaction):
            tx.commit_once_if(is_first)
            await write(tx, uuid.uuid4().hex)
        return isinstance(tx, OptimisticTransaction)

    await database.run_optimistically(caller, read)
    sql(admin_url, END_OTHER_CONNECTIONS)
    assert [await database.run_optimistically(caller, work) for _ in range(2)] == [True, False]
    assert stored(admin_url, caller) == [1, 1]


async def test_a_read_sees_the_writes_before_it(database, admin_url, caller):
    async def work(tx):
        await read_and_write(tx, "a")
        return await read(tx)

    assert await database.run_optimistically(caller, work) == ["a"]
    assert stored(admin_url, caller) == [1, 1]


@pytest.mark.parametrize("user", ["ann", ""])
async def test_an_erasure_that_begins_after_the_read_stops_the_write(database, admin_url, caller, user):
    async def work(tx):
        await read(tx)
        sql(admin_url, "INSERT INTO trajectory.erasures VALUES ($1, $2, 'e')", caller.tenant, subject_of(user))
        await write(tx, "late")

    for attempt in (work, read):
        with pytest.raises(ErasureUnderWay):
            await database.run_optimistically(caller, attempt)
    assert stored(admin_url, caller) == [0, 0]


async def test_a_connection_that_died_in_the_pool_fails_no_call(database, admin_url, caller):
    await database.run_optimistically(caller, read)
    for number, work in enumerate((read_and_write, write)):
        sql(admin_url, END_OTHER_CONNECTIONS)
        await database.run_optimistically(caller, work, str(number))
    assert stored(admin_url, caller) == [2, 2]
