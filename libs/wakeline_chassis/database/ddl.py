"""What migrations are written with. Released migrations call these, so what they do must not change."""

import sqlalchemy as sa
from alembic import op


def create_tenant_table(name: str, definition: str, *, key: str) -> None:
    """A table that the server role sees one tenant of, and no other role sees at all."""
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
    """Policies are ORed, so one that crosses tenants must name the worker role and no other."""
    worker = _role(op.get_bind(), "worker")
    op.execute(f"CREATE POLICY all_tenants ON {table} TO {worker} USING (true)")
    op.execute(f"GRANT {privileges} ON {table} TO {worker}")


def grant_to_server(connection: sa.Connection, privileges: str, table: str) -> None:
    connection.exec_driver_sql(f"GRANT {privileges} ON {table} TO {_role(connection, 'server')}")


def _role(connection: sa.Connection, kind: str) -> str:
    owner: str = connection.execute(sa.text("SELECT current_user")).scalar_one()
    return connection.dialect.identifier_preparer.quote_identifier(owner.removesuffix("owner") + kind)
