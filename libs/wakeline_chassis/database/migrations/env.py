"""Alembic's entry point, for the chassis's and the services' migrations. `migrate` passes it the connection."""

from alembic import context

context.configure(**context.config.attributes)
context.run_migrations()
