from collections.abc import Sequence
from typing import NamedTuple

from wakeline_chassis.database.transaction import Transaction
from wakeline_session_history.domain.content import move_out_large_parts
from wakeline_session_history.domain.entries import NewEntry, repeated_at
from wakeline_session_history.domain.errors import HeadMoved
from wakeline_session_history.store import entries
from wakeline_session_history.store.sessions import sessions


class Appended(NamedTuple):
    head_position: int
    checkpoint_id: str


async def append(tx: Transaction, session_id: str, new: Sequence[NewEntry], expected_head: int | None) -> Appended:
    session = await sessions.get(tx, session_id=session_id, lock=True)
    # A repeat is answered before the head is compared, because its first try is what moved the head.
    head = repeated_at(new, await entries.stored(tx, session, new))
    if head is None:
        if expected_head is not None and expected_head != session.head_position:
            raise HeadMoved(expected_head, session.head_position)
        large = [
            chunk
            for position, entry in enumerate(new, session.head_position + 1)
            for chunk in move_out_large_parts(entry.body, session.checkpoint_id(position))
        ]
        head = session.head_position + len(new)
        await entries.append(tx, session, new, large)
        await sessions.update(tx, session, head_position=head, update_time=tx.now)
    return Appended(head, session.checkpoint_id(head))
