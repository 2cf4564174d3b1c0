"""PostgreSQL: roles, migrations, and transactions that belong to one tenant."""
