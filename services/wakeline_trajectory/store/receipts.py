"""Stores the receipts of what each run published to GitHub."""

from datetime import datetime

import sqlalchemy as sa

from wakeline.type.v1.receipt_pb2 import Receipt
from wakeline_chassis.database.transaction import Transaction
from wakeline_trajectory.domain.run import Run, supersedes
from wakeline_trajectory.store.tables import INDEX_OPT_IN, receipts, runs


async def add(tx: Transaction, run_id: str, owner: str, receipt: Receipt) -> None:
    key = {"run_id": run_id, "publication_id": receipt.publication_id}
    values = {"owner": owner, "kind": receipt.kind, "receipt": receipt, "create_time": tx.now}
    if not await tx.insert_new(receipts, {**key, **values}):
        stored = await tx.first(receipts.select().where(tx.in_tenant(receipts, **key)).with_for_update())
        if stored and supersedes(receipt, stored.receipt):
            await tx.execute(receipts.update().where(tx.in_tenant(receipts, **key)).values(values))


async def find(tx: Transaction, run: Run) -> list[Receipt]:
    # The owners must agree, or a member could read another's receipts by recording a run under the same id.
    query = receipts.select().where(tx.in_tenant(receipts, run_id=run.run_id, owner=run.header.owner))
    return [row.receipt for row in await tx.all(query.order_by(receipts.c.kind, receipts.c.publication_id))]


async def remove_orphans(tx: Transaction, before: datetime) -> set[str]:
    """Deletes the receipts older than `before` whose run never arrived or no longer exists. Returns those runs."""
    has_run = sa.exists().where(tx.in_tenant(runs, run_id=receipts.c.run_id))
    old = tx.in_tenant(receipts) & (receipts.c.create_time < before)
    orphans = receipts.delete().where(old, INDEX_OPT_IN, ~has_run).returning(receipts.c.run_id)
    return set((await tx.execute(orphans)).scalars())
