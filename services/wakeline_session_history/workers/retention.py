"""Deletes the sessions that have not changed for longer than their tenant's retention period."""

from datetime import timedelta

from wakeline_chassis.tenants.settings import RETENTION, RETENTION_SUBJECT, retention
from wakeline_chassis.work.lease import Lease
from wakeline_session_history.store import sessions
from wakeline_session_history.usecases.delete_session import delete_locked

_BATCH = 100
# A sweep reads all of the tenant's sessions, so sweeps are a tenth of the retention period apart, up to this.
_LONGEST_PAUSE = timedelta(hours=1)


async def expire(lease: Lease) -> None:
    async with lease.transaction() as tx:
        kept_for = await retention(tx)
        if kept_for is None:
            return
        expired = await sessions.lock_idle(tx, since=tx.now - kept_for, limit=_BATCH)
        for session in expired:
            await delete_locked(tx, session)
        if len(expired) == _BATCH:
            tx.schedule(RETENTION, RETENTION_SUBJECT)
            return
        # A session that is written later expires later, so no write has to schedule this.
        next_expiry = (await sessions.oldest_update(tx) or tx.now) + kept_for
        tx.schedule(RETENTION, RETENTION_SUBJECT, max(next_expiry, tx.now + min(kept_for / 10, _LONGEST_PAUSE)))
