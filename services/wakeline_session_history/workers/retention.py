"""Deletes the sessions that have not changed for as long as their tenant keeps them."""

from datetime import timedelta

from wakeline_chassis.tenants.settings import RETENTION, RETENTION_SUBJECT, retention
from wakeline_chassis.work.lease import Lease
from wakeline_session_history.store import sessions
from wakeline_session_history.usecases.delete_session import remove

_BATCH = 100
# A pass reads all of the tenant's sessions, so passes keep a distance: a tenth of the retention, up to this.
_LONGEST_PAUSE = timedelta(hours=1)


async def expire(lease: Lease) -> None:
    async with lease.transaction() as tx:
        kept_for = await retention(tx)
        if kept_for is None:
            return
        expired = await sessions.lock_idle(tx, since=tx.now - kept_for, limit=_BATCH)
        for session in expired:
            await remove(tx, session)
        if len(expired) == _BATCH:
            tx.schedule(RETENTION, RETENTION_SUBJECT)
            return
        # A session that is written later expires later, so no write has to schedule this.
        next_expiry = (await sessions.oldest_update(tx) or tx.now) + kept_for
        tx.schedule(RETENTION, RETENTION_SUBJECT, max(next_expiry, tx.now + min(kept_for / 10, _LONGEST_PAUSE)))
