"""PostgreSQL access: roles, migrations, and transactions that are scoped to one tenant."""
