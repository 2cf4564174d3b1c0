"""Each reviewer as it has stood."""

import sqlalchemy as sa

from wakeline.publisher.v1.connection_pb2 import Reviewer
from wakeline_chassis.database.keyset import fetch_page
from wakeline_chassis.database.transaction import Row, Transaction
from wakeline_chassis.paging import Cursor, Page
from wakeline_github_publisher.store.tables import policy_revisions as revisions


async def add(tx: Transaction, connection_id: str, reviewer: Reviewer) -> None:
    """Numbers the reviewer. One that was removed and added again goes on from its last revision."""
    which = {"connection_id": connection_id, "name": reviewer.name}
    last = await tx.execute(sa.select(sa.func.max(revisions.c.revision)).where(tx.in_tenant(revisions, **which)))
    reviewer.revision = (last.scalar() or 0) + 1
    made = {"author": tx.caller.user, "create_time": tx.now}
    await tx.insert(revisions, {**which, **made, "revision": reviewer.revision, "reviewer": reviewer})


async def page(tx: Transaction, connection_id: str, name: str, cursor: Cursor) -> Page[Row]:
    query = revisions.select().where(tx.in_tenant(revisions, connection_id=connection_id, name=name))
    size = sa.func.octet_length(revisions.c.reviewer) + 300
    return await fetch_page(tx, query, cursor, order=[revisions.c.revision], descending=True, size=size)
