import pytest

from tests.support.entry_builders import History
from tests.support.second_replica import second_replica
from tests.support.sql import sql
from wakeline_chassis.database.database import Database
from wakeline_chassis.identity.caller import Caller, Role
from wakeline_chassis.services import SESSION_HISTORY


@pytest.fixture
def history(tenant):
    """A member's history client, with an empty session named `s`."""
    history = History(tenant.member())
    history.create("s")
    return history


@pytest.fixture(scope="session")
def admin_url(platform):
    return platform.status().postgres.url


@pytest.fixture
async def database(platform):
    urls = platform.database_urls("session-history")
    database = Database(urls.server, urls.worker, connections=2)
    yield database
    await database.close()


@pytest.fixture
def author(tenant):
    return Caller(tenant.name, Role.MEMBER, "author")


@pytest.fixture
def stored(admin_url, tenant):
    """Provides a function that tells whether any of the tenant's rows in a schema contains a text."""

    def stored(text, schema=SESSION_HISTORY.schema):
        tables = sql(admin_url, "SELECT tablename FROM pg_tables WHERE schemaname = $1", schema)
        rows = " UNION ALL ".join(
            f"SELECT t::text AS row FROM {schema}.{name} t WHERE tenant_id = $1"
            for (name,) in tables
            if not name.endswith("_version")
        )
        query = f"SELECT FROM ({rows}) AS rows WHERE strpos(row, $2) > 0 OR strpos(row, $3) > 0"
        return bool(sql(admin_url, query, tenant.name, text, text.encode().hex()))

    return stored


@pytest.fixture(scope="session")
def replica_address(platform, servers):
    """The address of a second replica on the same schema, which also emits `EntriesAppended`."""
    settings = {
        "WAKELINE_EMIT_ENTRIES_APPENDED": "true",
        "WAKELINE_TENANT_CONCURRENT_CALLS": "8",
        "WAKELINE_TENANT_CONCURRENT_STREAMS": "8",
    }
    with second_replica(platform, SESSION_HISTORY.name, **settings) as process:
        yield process.grpc


@pytest.fixture
def replica(tenant, replica_address):
    """A client for the same member as `history`, connected to the second replica."""
    return History(tenant.client(tenant.token("author"), addresses={SESSION_HISTORY.name: replica_address}))
