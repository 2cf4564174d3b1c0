from sqlalchemy.dialects.postgresql import insert

from wakeline.type.v1.receipt_pb2 import Receipt
from wakeline_chassis.database.records import from_row, to_row
from wakeline_chassis.database.transaction import Transaction
from wakeline_github_publisher.domain.publication import Publication, Write, receipt
from wakeline_github_publisher.store.tables import writes


async def of_task(tx: Transaction, task_id: str) -> list[Write]:
    return [from_row(Write, row) for row in await tx.all(writes.select().where(tx.in_tenant(writes, task_id=task_id)))]


async def save(tx: Transaction, task_id: str, write: Write) -> None:
    new = insert(writes).values(tenant_id=tx.tenant, task_id=task_id, **to_row(write))
    await tx.execute(new.on_conflict_do_update(index_elements=writes.primary_key.columns, set_=to_row(write)))


async def receipt_of(tx: Transaction, publication: Publication) -> Receipt:
    return receipt(publication, await of_task(tx, publication.task_id))
