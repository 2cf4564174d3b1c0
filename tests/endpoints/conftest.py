from contextlib import asynccontextmanager

import asyncpg
import pytest

from tests.endpoints.doors import Visitor
from tests.support.tenant import Tenant
from wakeline_chassis.services import SERVICES


@pytest.fixture(scope="module")
def status(platform):
    return platform.wait_until_healthy()


@pytest.fixture(scope="module")
def visitor(platform, shared_sandbox, status):
    with Tenant(platform, shared_sandbox) as tenant:
        yield Visitor(tenant, status)


@pytest.fixture
def stalled(status):
    """While a table is locked, no call that was admitted can end. Any answer then has waited for no other work."""

    @asynccontextmanager
    async def stalled(service, table):
        connection = await asyncpg.connect(status.postgres.url)
        try:
            await connection.execute(f"BEGIN; LOCK TABLE {SERVICES[service].schema}.{table}")
            yield
        finally:
            await connection.close()

    return stalled
