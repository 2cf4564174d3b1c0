"""Erases a user's sessions, and deletes other users' forks of them, which hold the same text."""

import uuid
from collections.abc import Mapping

from wakeline_chassis.database.tables import work
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.erasure import batches
from wakeline_chassis.erasure.hooks import ErasureMustWait
from wakeline_chassis.events import stored_event_edits
from wakeline_chassis.identity.erasure_subject import ERASED_USER
from wakeline_session_history.store import retention_holds, sessions, shared_state, user_erasure
from wakeline_session_history.usecases.delete_session import PURGE, delete_locked, deletion_event


async def erase_user(tx: Transaction, user: str) -> int:
    # Mark the sessions deleted first, so that nothing is appended to one, or forked from it, while its entries go.
    if count := await user_erasure.mark_deleted(tx, user):
        return count
    if count := await shared_state.erase_batch(tx, user) or await retention_holds.erase_batch(tx, user):
        return count
    trees = await user_erasure.next_sessions(tx, user)
    if count := await _delete_forks_of_others(tx, user, trees):
        return count
    if (deleted := await user_erasure.delete_segments(tx, trees)) is not None:
        return deleted
    aliases = await user_erasure.aliases_of(tx, list(trees))
    count, all_gone = await user_erasure.delete_sessions(tx, list(trees))
    if all_gone:
        # A trace may name a session and no user. An event that named the user would be dropped with their data.
        for session_id, alias in aliases.items():
            tx.emit(deletion_event(tx, session_id, alias, ERASED_USER))
    if not count and await stored_event_edits.in_outbox(tx, owner=ERASED_USER):
        raise ErasureMustWait("RabbitMQ to take the events about the user's sessions")
    # Other users' forks and replays of the user's sessions are among those that wait to be purged.
    if not count and await batches.exists(tx, work, work.c.kind == PURGE):
        raise ErasureMustWait("the entries of deleted sessions to be purged")
    return count


async def _delete_forks_of_others(tx: Transaction, user: str, trees: Mapping[str, uuid.UUID]) -> int:
    others = await user_erasure.others_sessions(tx, user, trees)
    # The user's fork may have been all that still reached the entries of somebody's deleted session.
    for tree_id in {row["tree_id"] for row in others}:
        tx.schedule(PURGE, tree_id.hex)
    fork_ids = [row["session_id"] for row in others if row["inherits"]][: user_erasure.BATCH_SIZE]
    for fork in (await sessions.lock_all(tx, fork_ids)).values():
        await delete_locked(tx, fork)
    return len(fork_ids)
