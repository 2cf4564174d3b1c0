"""Deletes the sessions that have not changed for their tenant's retention period, unless a regression set needs them.

Only the trajectory service knows the sets. So each sweep asks it, and deletes nothing until the whole answer is here.
An outage or a lost event delays retention, and never costs a set its sessions.
"""

from datetime import UTC, datetime, timedelta

import structlog

from wakeline.history.v1.events_pb2 import RetentionHoldsRequested
from wakeline.trajectory.v1.events_pb2 import RetentionHoldsListed
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.protobuf_conversion import timestamp
from wakeline_chassis.tenants.settings import RETENTION, RETENTION_SUBJECT, retention
from wakeline_chassis.work.lease import Lease
from wakeline_session_history.store import retention_holds, sessions, shared_state
from wakeline_session_history.store.retention_holds import HoldRequest
from wakeline_session_history.usecases.delete_session import delete_locked

log = structlog.get_logger()

_BATCH = 100
# A sweep reads all of the tenant's sessions, so sweeps are a tenth of the retention period apart, up to this.
_LONGEST_PAUSE = timedelta(hours=1)
# An answer lacks the runs that were saved after it, so it is used for no longer than this after its request.
_REQUEST_LIFETIME = timedelta(minutes=5)


async def expire(lease: Lease, *, asks_for_holds: bool) -> None:
    """Deletes a batch of a tenant's expired sessions, or asks which are held."""
    async with lease.transaction() as tx:
        if kept_for := await retention(tx):
            tx.schedule(RETENTION, RETENTION_SUBJECT, await _sweep(tx, kept_for, asks_for_holds=asks_for_holds))
        else:
            await retention_holds.clear(tx)


async def on_holds_listed(tx: Transaction, part: RetentionHoldsListed) -> None:
    """Stores a part of the answer to the latest request. The last part resumes the sweep."""
    request = await retention_holds.requests.find(tx, lock=True, request_time=part.request_time.ToDatetime(UTC))
    if request is None or request.missing_parts == 0:
        return
    await retention_holds.add(tx, part)
    missing_parts = (request.missing_parts or part.part_count) - 1
    await retention_holds.requests.write(tx, request, missing_parts=missing_parts)
    if not missing_parts:
        tx.schedule(RETENTION, RETENTION_SUBJECT)


async def _sweep(tx: Transaction, kept_for: timedelta, *, asks_for_holds: bool) -> datetime:
    """Takes one step of a sweep, and returns when the next step is due."""
    # A session that is written later expires later, so no write has to schedule a sweep.
    next_expiry = (await sessions.oldest_update(tx) or tx.now) + kept_for
    since = tx.now - kept_for
    if next_expiry <= tx.now:
        if asks_for_holds:
            request = await _current_request(tx, kept_for)
            if request.missing_parts != 0:
                return request.request_time + _REQUEST_LIFETIME
            # A session that became due after the request may have been saved after it too.
            since = request.request_time - kept_for
        expired = await sessions.lock_idle(tx, since=since, limit=_BATCH)
        for session in expired:
            await delete_locked(tx, session)
        if len(expired) == _BATCH:
            return tx.now
        next_expiry = (await sessions.oldest_update(tx) or tx.now) + kept_for
    if await shared_state.expire_batch(tx, since=since):
        return tx.now
    await retention_holds.clear(tx)
    return max(next_expiry, tx.now + min(kept_for / 10, _LONGEST_PAUSE))


async def _current_request(tx: Transaction, kept_for: timedelta) -> HoldRequest:
    """Returns the request for the tenant's holds, after sending a new one if the last is out of date."""
    last = await retention_holds.requests.find(tx, retention=kept_for)
    if last and tx.now < last.request_time + _REQUEST_LIFETIME:
        return last
    if last and last.missing_parts != 0:
        log.warning("retention waits for the trajectory service to list its holds", tenant=tx.tenant)
    await retention_holds.clear(tx)
    await retention_holds.requests.insert_new(tx, new := HoldRequest(tx.now, kept_for))
    tx.emit(RetentionHoldsRequested(request_time=timestamp(tx.now), expire_time=timestamp(tx.now + _REQUEST_LIFETIME)))
    return new
