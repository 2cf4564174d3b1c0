"""One batch of an erasure."""

import sqlalchemy as sa

from wakeline_chassis.database import tables
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.erasure import batches
from wakeline_chassis.erasure.hooks import ErasureHooks
from wakeline_chassis.errors import FailedPrecondition
from wakeline_chassis.events import stored


class ErasureIncomplete(FailedPrecondition):
    reason = "ERASURE_INCOMPLETE"


async def of_tenant(tx: Transaction, holdings: ErasureHooks) -> int:
    """Its work goes first, which takes their leases from those who are at it."""
    if count := await batches.delete(tx, tables.work):
        return count
    if holdings.check_tenant:
        await holdings.check_tenant(tx)
    every = [*batches.children_first(holdings.metadata), *batches.children_first(tables.metadata)]
    return await batches.delete_in_order(
        tx, [each for each in every if each is not tables.erasures], lambda _: sa.true()
    )


async def of_user(tx: Transaction, holdings: ErasureHooks, user: str) -> int:
    """Their events go last, because erasing the rest may emit some."""
    return (
        await holdings.erase_user(tx, user)
        or await stored.erase_owner(tx, tables.outbox, user)
        or await stored.erase_owner(tx, tables.parked_events, user)
    )


async def check_unowned(tx: Transaction, holdings: ErasureHooks, user: str) -> None:
    """Does not take the service's word: a table that it forgot must not pass for an empty one."""
    for table in holdings.metadata.sorted_tables:
        if "owner" in table.c and await batches.exists(tx, table, table.c.owner == user):
            raise ErasureIncomplete(f"The table {table.name} still has rows of the user's. Erase them again.")
