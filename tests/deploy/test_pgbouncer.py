"""The database layer works behind PgBouncer in transaction mode, with no setting."""

import asyncio
from urllib.parse import urlsplit

import pytest
import sqlalchemy as sa

from tests.deploy.run_pgbouncer import PGBOUNCER, running_pooler
from tests.support.sql import sql
from wakeline.trajectory.v1.events_pb2 import RunCompleted
from wakeline_chassis.database.database import Database
from wakeline_chassis.database.engine import connect
from wakeline_chassis.database.migrate import migrate
from wakeline_chassis.database.optimistic_transaction import OptimisticTransaction
from wakeline_chassis.database.provision import provision
from wakeline_chassis.database.startup_checks import check_database
from wakeline_chassis.database.tables import outbox
from wakeline_chassis.database.transaction import Query
from wakeline_chassis.identity.caller import service_caller
from wakeline_chassis.services import TRAJECTORY


@pytest.fixture
def pooled_url(servers, unique, tmp_path):
    if not PGBOUNCER:
        pytest.skip("pgbouncer is not installed")
    url = servers.create_database(unique)
    with running_pooler(url, tmp_path, backends=2) as port:
        yield url.replace(f":{urlsplit(url).port}/", f":{port}/")


async def test_tenants_that_share_backends_each_see_their_own_rows(pooled_url):
    for _ in range(2):
        roles = await provision(pooled_url, TRAJECTORY.schema, lambda kind: kind)
        await migrate(roles.owner, TRAJECTORY)
    await check_database(TRAJECTORY, roles.server, roles.worker)
    database = Database(roles.server, roles.worker, connections=6)

    async def write_and_read(tenant):
        for written in range(0, 10, 2):
            async with database.transaction(service_caller(tenant)) as tx:
                assert [row.tenant_id for row in await tx.all(outbox.select())] == [tenant] * written
                tx.emit(RunCompleted(run_id="one"))
                tx.emit(RunCompleted(run_id="two"))
            async with database.across_tenants() as connection:
                assert await connection.scalar(sa.select(sa.func.count()).select_from(outbox)) > written

    try:
        async with asyncio.TaskGroup() as tenants:
            for number in range(6):
                tenants.create_task(write_and_read(f"tenant-{number}"))
    finally:
        await database.close()


async def test_statements_that_enter_a_tenant_by_themselves_each_see_their_own_rows(pooled_url):
    roles = await provision(pooled_url, TRAJECTORY.schema, lambda kind: kind)
    await migrate(roles.owner, TRAJECTORY)
    database = Database(roles.server, roles.worker, connections=6)

    async def read_and_write(tx):
        assert isinstance(tx, OptimisticTransaction)
        seen = [tenant for (tenant,) in await tx.fetch(Query("SELECT tenant_id FROM outbox"))]
        tx.emit(RunCompleted(run_id="one"))
        return seen

    async def keep_writing(tenant):
        for written in range(5):
            assert await database.run_optimistically(service_caller(tenant), read_and_write) == [tenant] * written

    try:
        await asyncio.gather(*(keep_writing(f"tenant-{number}") for number in range(6)))
        assert [sql(roles.server, "SELECT FROM outbox") for _ in range(2)] == [[], []]
    finally:
        await database.close()


async def test_a_direct_connection_keeps_its_prepared_statements(servers):
    connection = await connect(servers.postgres_url, answer_seconds=30)
    try:
        await connection.fetch("SELECT $1::int", 1)
        assert await connection.fetchval("SELECT true FROM pg_prepared_statements WHERE statement = 'SELECT $1::int'")
    finally:
        await connection.close()
