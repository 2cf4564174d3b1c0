"""Erases the entries that no remaining session can reach, after a session is deleted."""

import uuid

from wakeline_chassis.work.lease import Lease
from wakeline_session_history.domain.segment_tree import unreachable
from wakeline_session_history.store import entries, segments


async def purge(lease: Lease) -> None:
    """Purges one tree. It needs no lock: a fork reaches only what its source does, so unreachable entries stay so."""
    async with lease.transaction() as tx:
        tree = await segments.of_tree(tx, uuid.UUID(lease.subject))
    for segment_id, kept_position in unreachable(tree).items():
        done = False
        while not done:
            async with lease.transaction() as tx:
                if done := await entries.erase_batch(tx, segment_id, after=kept_position):
                    await segments.record_cut(tx, segment_id, kept_position)
