"""A look-up uses the primary key even when PostgreSQL's statistics do not yet know the tenant."""

import pytest
import sqlalchemy as sa

from tests.support.sql import sql
from wakeline_chassis.identity.caller import service_caller
from wakeline_trajectory.store.tables import receipts

FILL = """
    INSERT INTO trajectory.receipts
    SELECT $1, n, 'publication', 'author', 1, '', now() FROM generate_series(1, $2::int) AS n
"""
BLOCKS = """
    SELECT sum(pg_stat_get_xact_blocks_fetched(oid)) FROM pg_class
    WHERE relnamespace = 'trajectory'::regnamespace AND relname LIKE 'receipts%'
"""


@pytest.mark.parametrize("known", [50, 3000])
async def test_a_look_up_uses_the_key_after_a_new_tenant_has_grown(database, admin_url, known):
    async def blocks():
        async with database.transaction(service_caller("new")) as tx:
            before = (await tx.execute(sa.text(BLOCKS))).scalar_one()
            await tx.all(receipts.select().where(tx.in_tenant(receipts, run_id="7")))
            return (await tx.execute(sa.text(BLOCKS))).scalar_one() - before

    sql(admin_url, "TRUNCATE trajectory.receipts")
    sql(admin_url, "ALTER TABLE trajectory.receipts SET (autovacuum_enabled = false)")
    sql(admin_url, FILL, "old", known)
    sql(admin_url, "ANALYZE trajectory.receipts")
    # Left to itself, PostgreSQL settles on a plan after five runs.
    for _ in range(6):
        await blocks()
    sql(admin_url, FILL, "new", 5000)
    assert 0 < await blocks() < 10
