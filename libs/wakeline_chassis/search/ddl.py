"""Schema operations with which a migration connects a service's tables to the search index.

Released migrations use them, so their effect must never change.
"""

from alembic import op

from wakeline_chassis.database.ddl import insert_for_each_tenant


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


def queue_backfill(table: str) -> None:
    """Queues the indexing of all stored data, for each tenant that has rows in `table`."""
    insert_for_each_tenant(table, "search_queue", "kind, source_id, item_id, first_key", "5, '', '', 0")
