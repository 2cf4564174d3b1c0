"""The options that recipes share, and the removal of recipes."""

import sqlalchemy as sa

from wakeline_chassis.database.transaction import Transaction
from wakeline_runtime.store.records import Execution
from wakeline_runtime.store.tables import recipes, request_options, runs


async def keep_options(tx: Transaction, digest: bytes, options: bytes) -> None:
    await tx.insert_new(request_options, {"digest": digest, "options": options})


async def options(tx: Transaction, digest: bytes) -> bytes:
    found = await tx.execute(sa.select(request_options.c.options).where(tx.in_tenant(request_options, digest=digest)))
    stored: bytes = found.scalar_one()
    return stored


async def erase(tx: Transaction, execution: Execution) -> None:
    """A digest would confirm a guess at the text that it was made from."""
    its_runs = sa.select(runs.c.run_id).where(tx.in_tenant(runs, execution_id=execution.execution_id))
    await tx.execute(recipes.delete().where(tx.in_tenant(recipes), recipes.c.run_id.in_(its_runs)))
