"""PostgreSQL isolates tenants and services, even when the application code forgets a filter."""

import asyncpg
import pytest

from tests.support.sql import sql
from tests.support.tenant import Tenant
from wakeline_chassis.services import SERVICES

TABLES = """
    SELECT relname, relrowsecurity AND relforcerowsecurity AS forced FROM pg_class
    WHERE relnamespace = $1::text::regnamespace AND relkind IN ('r', 'p') AND relname NOT LIKE '%_version'
"""
ACROSS_TENANTS = {
    "outbox",
    "inbox",
    "work",
    "installations",
    "tenant_settings",
    "search_queue",
    "changed_runs",
    "daily_spend",
}
# The worker role reads only the times and counts of these tables, for gauges.
MEASURED = {"parked_events", "publications"}


@pytest.fixture(scope="module")
def two_tenants(platform, shared_sandbox):
    with Tenant(platform, shared_sandbox) as first, Tenant(platform, shared_sandbox) as second:
        for tenant in (first, second):
            tenant.run(tenant.completed(tenant.connect().open()))
        yield first.name, second.name


@pytest.fixture(scope="module", params=SERVICES.values(), ids=SERVICES)
def service(request):
    return request.param


@pytest.fixture(scope="module")
def urls(platform, service):
    return platform.database_urls(service)


def tables(url, service):
    return {row["relname"]: row["forced"] for row in sql(url, TABLES, service.schema)}


def test_a_query_without_its_tenant_filter_sees_one_tenant(platform, service, urls, two_tenants):
    ours, theirs = two_tenants
    shared = 0
    for table, forced in tables(urls.server, service).items():
        assert forced, table
        everyone = f"SELECT DISTINCT tenant_id FROM {service.schema}.{table}"
        shared += {ours, theirs} <= {row[0] for row in sql(platform.status().postgres.url, everyone)}
        assert {row[0] for row in sql(urls.server, everyone, tenant=ours)} <= {ours}
        assert sql(urls.server, everyone) == sql(urls.server, everyone, tenant="") == []
        assert sql(urls.owner, everyone, tenant=ours) == []
    assert shared >= 2, "both tenants must have rows, or this test could not fail"


def test_a_row_cannot_be_written_into_another_tenant(urls, two_tenants):
    ours, theirs = two_tenants
    with pytest.raises(asyncpg.InsufficientPrivilegeError):
        sql(urls.server, "INSERT INTO inbox VALUES ($1, 'forged', now())", theirs, tenant=ours)


def test_no_role_reads_another_services_schema(service, urls):
    for other in SERVICES.values():
        for url in urls if other != service else ():
            with pytest.raises(asyncpg.InsufficientPrivilegeError, match="schema"):
                sql(url, f"SELECT FROM {other.schema}.outbox")


def test_the_worker_role_reaches_only_ids_and_the_outbox(service, urls):
    readable = "SELECT has_any_column_privilege($1::text, 'SELECT')"
    reached = {table for table in tables(urls.worker, service) if sql(urls.worker, readable, table)[0][0]}
    assert "outbox" in reached
    assert reached <= ACROSS_TENANTS | MEASURED
    types = """
        SELECT atttypid::regtype::text FROM pg_attribute
        WHERE attrelid = $1::text::regclass AND attnum > 0 AND has_column_privilege(attrelid, attnum, 'SELECT')
    """
    for table in reached & MEASURED:
        assert {row[0] for row in sql(urls.worker, types, table)} <= {"smallint", "integer", "timestamp with time zone"}


def test_the_server_role_cannot_switch_the_protection_off(urls):
    with pytest.raises(asyncpg.InsufficientPrivilegeError):
        sql(urls.server, "ALTER TABLE outbox DISABLE ROW LEVEL SECURITY")
