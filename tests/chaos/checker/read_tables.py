"""Reads from the databases what no API shows: the events that were committed and consumed, and pending work."""

import asyncpg

SCHEMAS = ("session_history", "trajectory", "github_publisher", "runtime")

# An outbox forgets an event once it is sent, so a trigger keeps a copy, which commits with it or not at all.
_KEEP_EVENTS = """
CREATE SCHEMA checker;
CREATE TABLE checker.events (tenant_id text, event_id text, type text, payload bytea);
CREATE FUNCTION checker.keep() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER AS $$
BEGIN
    INSERT INTO checker.events VALUES (NEW.tenant_id, NEW.event_id, NEW.type, NEW.payload);
    RETURN NULL;
END $$;
"""
_IN_FLIGHT = {
    "an event in the outbox": "SELECT tenant_id, type FROM {schema}.outbox",
    # Looking for lost webhooks never ends, and other work may be planned for much later.
    "work that is due or held": """SELECT tenant_id, kind, subject, failures FROM {schema}.work
        WHERE kind <> 'recovery' AND (lease_id IS NOT NULL OR due_time <= now() OR failures > 0)""",
}
_UNFINISHED = {
    "a pending webhook": "SELECT tenant_id, delivery_id FROM github_publisher.deliveries WHERE status = 1",
    "a pending publication": """SELECT tenant_id, publication_id, code FROM github_publisher.publications
        WHERE status = 1 AND kind <> 7""",
    "an unfinished task": "SELECT tenant_id, task_id FROM github_publisher.tasks WHERE status <= 3",
    "a busy execution": "SELECT tenant_id, execution_id FROM runtime.executions WHERE status <= 3",
}
CONSUMERS = {
    "wakeline.publisher.v1.TaskRequested": ["runtime"],
    "wakeline.publisher.v1.TaskCancelled": ["runtime"],
    "wakeline.publisher.v1.PublicationSettled": ["trajectory"],
    "wakeline.publisher.v1.FindingOutcomeChanged": ["trajectory"],
    "wakeline.runtime.v1.RunRecorded": ["trajectory"],
    "wakeline.runtime.v1.RunEnded": ["github_publisher"],
    "wakeline.history.v1.SessionDeleted": ["trajectory", "runtime"],
}
_UNCONSUMED = """
SELECT tenant_id, event_id, type FROM checker.events WHERE type = ANY($1)
    AND (tenant_id, event_id) NOT IN (SELECT tenant_id, event_id FROM {schema}.inbox)
"""
_UNRECEIVED = "SELECT unnest($1::text[]) EXCEPT SELECT delivery_id FROM github_publisher.deliveries"


async def start_noting_events(connection):
    await connection.execute(_KEEP_EVENTS)
    for schema in SCHEMAS:
        await connection.execute(
            f"CREATE TRIGGER keep AFTER INSERT ON {schema}.outbox FOR EACH ROW EXECUTE FUNCTION checker.keep()"
        )


async def backlog(connection, delivery_ids):
    """Returns the pending events and work. One snapshot is used, or work could move between two queries."""
    queries = dict(_UNFINISHED)
    unconsumed = []
    for schema in SCHEMAS:
        queries |= {f"{what} of {schema}": query.format(schema=schema) for what, query in _IN_FLIGHT.items()}
        types = [name for name, consumers in CONSUMERS.items() if schema in consumers]
        rows = await connection.fetch(_UNCONSUMED.format(schema=schema), types)
        unconsumed += [f"{schema} never took {_words(row)}" for row in rows]
    return {
        "unfinished": [
            f"{what}: {_words(row)}" for what, sql in queries.items() for row in await connection.fetch(sql)
        ],
        "unconsumed": unconsumed,
        "unreceived": [row[0] for row in await connection.fetch(_UNRECEIVED, delivery_ids)],
    }


async def events(connection):
    return await connection.fetch("SELECT * FROM checker.events")


async def tenants_visible(server_url, tenant):
    """Finds, for each table, the tenants whose rows a service's role gets from a query with no tenant filter."""
    connection = await asyncpg.connect(server_url)
    try:
        await connection.execute("SELECT set_config('wakeline.tenant', $1, false)", tenant)
        names = await connection.fetch(
            """SELECT table_schema || '.' || table_name FROM information_schema.columns
            WHERE column_name = 'tenant_id' AND table_schema = current_schema()"""
        )
        return {
            name: await connection.fetchval(f"SELECT ARRAY(SELECT DISTINCT tenant_id FROM {name})") for (name,) in names
        }
    finally:
        await connection.close()


def _words(row):
    return " ".join(map(str, row))
