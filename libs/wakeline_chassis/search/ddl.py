"""Schema operations with which a migration connects a service's tables to the search index.

Released migrations use them, so their effect must never change.
"""

from alembic import op


def queue_search_tasks(name: str, when: str, tasks: str) -> None:
    """Creates a trigger that queues tasks: rows of tenant, `queue.Kind`, source id, item id and first key.

    A trigger costs a writer no round trip, and no writer can forget it, not even a replica of an earlier release.
    """
    op.execute(
        f"""
        CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$ BEGIN
            INSERT INTO search_queue (tenant_id, kind, source_id, item_id, first_key) {tasks};
            RETURN NULL;
        END $$
        """
    )
    op.execute(f"CREATE TRIGGER {name} {when} EXECUTE FUNCTION {name}()")


def insert_for_each_tenant(table: str, into: str, columns: str, values: str) -> None:
    """Inserts a row for each tenant that has rows in `table`. It reads one row of each, so its locks are brief."""
    for name in (table, into):
        op.execute(f"ALTER TABLE {name} NO FORCE ROW LEVEL SECURITY")
    op.execute(
        f"""
        WITH RECURSIVE tenants AS (
            SELECT min(tenant_id) AS tenant_id FROM {table}
            UNION ALL SELECT (SELECT min(tenant_id) FROM {table} WHERE tenant_id > tenants.tenant_id)
            FROM tenants WHERE tenant_id IS NOT NULL
        )
        INSERT INTO {into} (tenant_id, {columns}) SELECT tenant_id, {values} FROM tenants WHERE tenant_id IS NOT NULL
        """  # noqa: S608
    )
    for name in (table, into):
        op.execute(f"ALTER TABLE {name} FORCE ROW LEVEL SECURITY")


def queue_backfill(table: str) -> None:
    """Queues the indexing of all stored data, for each tenant that has rows in `table`."""
    insert_for_each_tenant(table, "search_queue", "kind, source_id, item_id, first_key", "5, '', '', 0")
