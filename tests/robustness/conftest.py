from contextlib import asynccontextmanager

import asyncpg
import pytest

from tests.robustness.endpoint_catalog import TenantCredentials
from tests.support.tenant import Tenant
from wakeline_chassis.services import SERVICES


@pytest.fixture(scope="module")
def status(platform):
    return platform.wait_until_healthy()


@pytest.fixture(scope="module")
def caller(platform, shared_sandbox, status):
    with Tenant(platform, shared_sandbox) as tenant:
        yield TenantCredentials(tenant, status)


@pytest.fixture
def stalled(status):
    """Locks a table so that no admitted call can finish. Any response in that time is an immediate refusal."""

    @asynccontextmanager
    async def stalled(service, table):
        connection = await asyncpg.connect(status.postgres.url)
        try:
            await connection.execute(f"BEGIN; LOCK TABLE {SERVICES[service].schema}.{table}")
            yield
        finally:
            await connection.close()

    return stalled
