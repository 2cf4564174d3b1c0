import asyncio
import importlib

import pytest

from tests.support.sql import sql
from wakeline_chassis.database import tables as chassis
from wakeline_chassis.database.engine import create_engine
from wakeline_chassis.database.migrate import migrate
from wakeline_chassis.database.provision import provision
from wakeline_chassis.database.startup_checks import check_database, is_migrated
from wakeline_chassis.errors import StartupError
from wakeline_chassis.services import RUNTIME, SERVICES, SESSION_HISTORY, TRAJECTORY

CATALOG = """
    WITH tables AS (
        SELECT oid, relname FROM pg_class
        WHERE relnamespace = $1::text::regnamespace AND relkind = 'r' AND relname NOT LIKE '%_version'
    )
    SELECT relname, concat_ws(' ', attname, format_type(atttypid, atttypmod), attnotnull, attcollation::regcollation)
    FROM tables JOIN pg_attribute ON attrelid = tables.oid AND attnum > 0 AND NOT attisdropped
    UNION ALL SELECT relname, pg_get_constraintdef(c.oid) FROM tables JOIN pg_constraint c ON conrelid = tables.oid
    UNION ALL SELECT relname, pg_get_indexdef(indexrelid) FROM tables JOIN pg_index ON indrelid = tables.oid
"""


def catalog(url, schema):
    return {(table, fact.replace(f"{schema}.", "")) for table, fact in sql(url, CATALOG, schema)}


@pytest.mark.parametrize("service", SERVICES.values(), ids=SERVICES)
async def test_migrations_and_table_definitions_agree(admin_url, service):
    urls = await provision(admin_url, service.schema, str)
    await asyncio.gather(migrate(urls.owner, service), migrate(urls.owner, service))

    defined = f"defined_{service.schema}"
    engine = create_engine(admin_url)
    async with engine.begin() as connection:
        await connection.exec_driver_sql(f"CREATE SCHEMA {defined}")
        await connection.exec_driver_sql(f"SET LOCAL search_path = {defined}")
        for module in (chassis, importlib.import_module(f"{service.package}.store.tables")):
            await connection.run_sync(module.metadata.create_all)
    await engine.dispose()

    assert catalog(admin_url, service.schema) == catalog(admin_url, defined) != set()
    await check_database(service, urls.server, urls.worker)


async def test_a_service_refuses_a_database_that_it_could_not_serve_safely(servers):
    admin_url = servers.create_database("preflight")
    urls = await provision(admin_url, TRAJECTORY.schema, str)
    with pytest.raises(StartupError, match="wakeline migrate"):
        await check_database(TRAJECTORY, urls.server, urls.worker)
    await migrate(urls.owner, TRAJECTORY)

    for url, expected in [(admin_url, "superuser"), (urls.owner, "an owner"), (urls.worker, "not the server role")]:
        with pytest.raises(StartupError, match=expected):
            await check_database(TRAJECTORY, url, urls.worker)
    with pytest.raises(StartupError, match="not the worker role of the schema runtime"):
        await check_database(RUNTIME, urls.server, urls.worker)
    with pytest.raises(StartupError, match="not the owner role"):
        await migrate(urls.owner, SESSION_HISTORY)
    with pytest.raises(StartupError, match="password authentication failed") as refusal:
        await check_database(TRAJECTORY, urls.server.replace(":server@", ":hunter2@"), urls.worker)
    assert "hunter2" not in str(refusal.value)


async def test_a_start_skips_migrating_only_a_schema_that_is_exactly_current(servers):
    urls = await provision(servers.create_database("versions"), TRAJECTORY.schema, str)
    assert not await is_migrated(TRAJECTORY, urls.owner)
    await migrate(urls.owner, TRAJECTORY)
    assert await is_migrated(TRAJECTORY, urls.owner)

    for older_or_newer in ("0001", "9999"):
        sql(urls.owner, "UPDATE service_version SET version_num = $1", older_or_newer)
        assert not await is_migrated(TRAJECTORY, urls.owner)
