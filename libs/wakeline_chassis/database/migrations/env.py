"""Alembic's entry point, for every history. `migrate` gives it the connection."""

from alembic import context

context.configure(**context.config.attributes)
context.run_migrations()
