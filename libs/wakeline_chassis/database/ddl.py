"""Schema operations that migrations call. Released migrations use them, so their effect must never change."""

import sqlalchemy as sa
from alembic import op


def create_tenant_table(name: str, definition: str, *, key: str) -> None:
    """Creates a table with row-level security: the server role sees one tenant's rows, and other roles see none."""
    op.execute(
        f"""CREATE TABLE {name} (
            tenant_id text COLLATE "C" NOT NULL CHECK (tenant_id <> ''),
            {definition},
            PRIMARY KEY (tenant_id{key and ", "}{key})
        )"""
    )
    op.execute(f"ALTER TABLE {name} ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY")
    op.execute(
        f"CREATE POLICY one_tenant ON {name} TO {_role(op.get_bind(), 'server')}"
        " USING (tenant_id = current_setting('wakeline.tenant', true))"
    )
    grant_to_server(op.get_bind(), "SELECT, INSERT, UPDATE, DELETE", name)


def open_to_worker(table: str, privileges: str) -> None:
    """Opens all tenants' rows of a table to the worker role. Policies are ORed, so this must name no other role."""
    worker = _role(op.get_bind(), "worker")
    op.execute(f"CREATE POLICY all_tenants ON {table} TO {worker} USING (true)")
    grant_to_worker(table, privileges)


def grant_to_worker(table: str, privileges: str) -> None:
    op.execute(f"GRANT {privileges} ON {table} TO {_role(op.get_bind(), 'worker')}")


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


def grant_to_server(connection: sa.Connection, privileges: str, table: str) -> None:
    connection.exec_driver_sql(f"GRANT {privileges} ON {table} TO {_role(connection, 'server')}")


def _role(connection: sa.Connection, kind: str) -> str:
    owner: str = connection.execute(sa.text("SELECT current_user")).scalar_one()
    return connection.dialect.identifier_preparer.quote_identifier(owner.removesuffix("owner") + kind)
