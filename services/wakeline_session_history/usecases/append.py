"""Applies a group of one tenant's appends, in three statements however many there are."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from wakeline.history.v1.events_pb2 import EntriesAppended
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.errors import DomainError
from wakeline_chassis.identity.caller import Caller
from wakeline_session_history.domain.entries import NewEntry, Placed, Written, place, repeated_at
from wakeline_session_history.domain.errors import SessionNotFound
from wakeline_session_history.domain.segment_tree import Checkpoint
from wakeline_session_history.domain.session import Session
from wakeline_session_history.store import appends, segments, sessions


@dataclass(frozen=True, slots=True)
class Append:
    caller: Caller
    session_id: str
    entries: Sequence[NewEntry]
    expected_position: int | None
    expected_checkpoint_id: str

    @property
    def size_bytes(self) -> int:
        return sum(new.sent.ByteSize() for new in self.entries)


async def append_all(tx: Transaction, group: Sequence[Append], *, announce: bool) -> list[Checkpoint | DomainError]:
    locked = await sessions.lock_all(tx, {append.session_id for append in group})
    # Looked up after the lock is held, or a first try that committed meanwhile would be missed.
    ids = {
        (locked[append.session_id].tree_id, new.sent.entry_id)
        for append in group
        if append.session_id in locked
        for new in append.entries
    }
    draft = _Draft(tx, locked, await appends.uses(tx, ids), announce)
    outcomes: list[Checkpoint | DomainError] = []
    for append in group:
        try:
            outcomes.append(await draft.add(append))
        except DomainError as refusal:
            outcomes.append(refusal)
    await appends.write(tx, draft.changed.values(), draft.placed)
    return outcomes


@dataclass(slots=True)
class _Draft:
    """The group so far. Each append sees those before it, and one that is refused leaves no mark."""

    tx: Transaction
    locked: dict[str, Session]
    uses: defaultdict[appends.IdInTree, list[Written]]
    announce: bool
    changed: dict[str, Session] = field(default_factory=dict)
    placed: list[Placed] = field(default_factory=list)

    async def add(self, append: Append) -> Checkpoint:
        session = self.changed.get(append.session_id) or self.locked.get(append.session_id)
        if session is None or not append.caller.sees(session.owner):
            raise SessionNotFound
        # A repeat is answered before the head is compared, because its first try is what moved the head.
        if first_result := repeated_at(session, append.entries, await self._in_use(session, append.entries)):
            return first_result
        session.expect(position=append.expected_position, checkpoint_id=append.expected_checkpoint_id)
        placed = place(session, append.entries, self.tx.now, append.caller.user_other_than(session.owner))

        head = placed[-1].head
        self.placed += placed
        self.changed[session.session_id] = session.changed(self.tx.now, head=head)
        for each in placed:
            written = Written(session.session_id, each.head.checkpoint, each.digest)
            self.uses[session.tree_id, each.entry.entry_id].append(written)
        if self.announce:
            self.tx.emit(
                EntriesAppended(
                    session_id=session.session_id,
                    owner=session.owner,
                    first_position=session.head.position + 1,
                    last_position=head.position,
                    checkpoint_id=str(head.checkpoint),
                    size_bytes=append.size_bytes,
                )
            )
        return head.checkpoint

    async def _in_use(self, session: Session, entries: Sequence[NewEntry]) -> dict[str, Written]:
        """A sibling fork may have used the same ids, and that is no clash."""
        uses = [(new.sent.entry_id, use) for new in entries for use in self.uses[session.tree_id, new.sent.entry_id]]
        source = session.source_checkpoint
        down_to = min((use.checkpoint.position for _, use in uses), default=source.position + 1)
        inherited = (
            await segments.path(self.tx, session, source, down_to=down_to) if down_to <= source.position else None
        )
        return {
            entry_id: use
            for entry_id, use in uses
            if use.session_id == session.session_id or (inherited and inherited.holds(use.checkpoint))
        }
