"""No password is sent to PostgreSQL, and a connection that dies at a bad moment counts as an outage."""

import asyncio

import asyncpg
import pytest
import sqlalchemy as sa

from tests.support.postgres_proxy import wiretap
from tests.support.sql import sql
from tests.support.waiting import soon
from wakeline_chassis.database import engine
from wakeline_chassis.database.database import Database
from wakeline_chassis.database.provision import provision
from wakeline_chassis.identity.caller import service_caller


async def test_provisioning_sends_no_password_and_a_repeat_keeps_the_verifiers(admin_url):
    verifiers = "SELECT rolpassword FROM pg_authid WHERE rolname LIKE '%\\_tapped\\_%' ORDER BY rolname"
    async with wiretap(admin_url) as tap:
        urls = await provision(tap.url, "tapped", lambda kind: f"hunter2-{kind}")
        before = sql(admin_url, verifiers)
        await provision(tap.url, "tapped", lambda kind: f"hunter2-{kind}")
        for url in urls:
            await (await engine.connect(url, answer_seconds=30)).close()
    assert (b"ALTER ROLE" in tap.sent, b"hunter2" in tap.sent) == (True, False)
    assert (len(before), sql(admin_url, verifiers)) == (3, before)


@pytest.mark.parametrize("moment", ["while connecting", "in a transaction"])
async def test_a_terminated_backend_whose_socket_is_still_open_is_unavailable(admin_url, roles, monkeypatch, moment):
    async def end(pid):
        sql(admin_url, f"SELECT pg_terminate_backend({pid})")
        await soon(lambda: b"57P01" in tap.received)
        # One turn of the loop polls the client's socket, and the next reads it.
        for _ in range(3):
            await asyncio.sleep(0)

    async def connect_and_lose(url, connect=asyncpg.connect, **options):
        connection = await connect(url, **options)
        if url == tap.url:
            await end(connection.get_server_pid())
        return connection

    async def use(database):
        async with database.transaction(service_caller("acme")) as tx:
            await end((await tx.execute(sa.select(sa.func.pg_backend_pid()))).scalar_one())
            await tx.execute(sa.select(1))

    async with wiretap(roles.server) as tap:
        database = Database(tap.url, roles.worker, connections=2)
        try:
            with monkeypatch.context() as patch:
                if moment == "while connecting":
                    patch.setattr(asyncpg, "connect", connect_and_lose)
                with pytest.raises(engine.DatabaseUnavailable):
                    await use(database)
            async with database.transaction(service_caller("acme")) as tx:
                assert (await tx.execute(sa.select(1))).scalar_one() == 1
        finally:
            await database.close()
