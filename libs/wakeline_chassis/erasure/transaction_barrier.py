"""Waits for the transactions that began before an erasure did, because they may still write the erased user's data."""

import asyncio

import sqlalchemy as sa

from wakeline_chassis.database.database import Database
from wakeline_chassis.erasure.hooks import ErasureMustWait
from wakeline_chassis.identity.caller import Caller

_TIMEOUT_SECONDS = 20
_POLL_SECONDS = 0.02
# Each transaction holds a lock on its own virtual id. Watching those costs the writers nothing.
_OPEN = sa.text(
    """
    SELECT pid, virtualxid FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'virtualxid' AND usename = current_user AND pid <> pg_backend_pid()
    """
)


async def wait_for_open_transactions(database: Database, caller: Caller) -> None:
    async def open_transactions() -> set[tuple[int, str]]:
        async with database.transaction(caller, during_erasure=True) as tx:
            return {(row.pid, row.virtualxid) for row in await tx.all(_OPEN)}

    clock = asyncio.get_running_loop().time
    deadline, earlier = clock() + _TIMEOUT_SECONDS, await open_transactions()
    while earlier:
        if clock() > deadline:
            raise ErasureMustWait("a long transaction to end")
        await asyncio.sleep(_POLL_SECONDS)
        earlier &= await open_transactions()
