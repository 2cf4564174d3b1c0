"""Applies a group of one tenant's appends in three SQL statements, whatever the group's size."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from wakeline.history.v1.events_pb2 import EntriesAppended
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.errors import DomainError
from wakeline_chassis.identity.caller import Caller
from wakeline_session_history.domain.append_rules import EntryUse, NewEntry, PlacedEntry, assign_positions, find_repeat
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


async def append_all(tx: Transaction, group: Sequence[Append], *, emit_events: bool) -> list[Checkpoint | DomainError]:
    locked = await sessions.lock_all(tx, {append.session_id for append in group})
    # Looked up after the lock is held, or a first try that committed meanwhile would be missed.
    ids = {
        (locked[append.session_id].tree_id, new.sent.entry_id)
        for append in group
        if append.session_id in locked
        for new in append.entries
    }
    pending = _AppendGroup(tx, locked, await appends.uses(tx, ids), emit_events)
    outcomes: list[Checkpoint | DomainError] = []
    for append in group:
        try:
            outcomes.append(await pending.add(append))
        except DomainError as error:
            outcomes.append(error)
    await appends.write(tx, pending.changed.values(), pending.placed)
    return outcomes


@dataclass(slots=True)
class _AppendGroup:
    """The appends accepted so far in a transaction. Each sees the earlier ones, and a rejected one has no effect."""

    tx: Transaction
    locked: dict[str, Session]
    uses: defaultdict[appends.IdInTree, list[EntryUse]]
    emit_events: bool
    changed: dict[str, Session] = field(default_factory=dict)
    placed: list[PlacedEntry] = field(default_factory=list)

    async def add(self, append: Append) -> Checkpoint:
        session = self.changed.get(append.session_id) or self.locked.get(append.session_id)
        if session is None or not append.caller.sees(session.owner):
            raise SessionNotFound
        # Check for a repeat before comparing the head, because the first attempt is what moved the head.
        if first_result := find_repeat(session, append.entries, await self._in_use(session, append.entries)):
            return first_result
        session.check_preconditions(position=append.expected_position, checkpoint_id=append.expected_checkpoint_id)
        placed = assign_positions(session, append.entries, self.tx.now, append.caller.user_other_than(session.owner))

        head = placed[-1].head
        self.placed += placed
        self.changed[session.session_id] = session.with_changes(self.tx.now, head=head)
        for each in placed:
            written = EntryUse(session.session_id, each.head.checkpoint, each.digest)
            self.uses[session.tree_id, each.entry.entry_id].append(written)
        if self.emit_events:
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

    async def _in_use(self, session: Session, entries: Sequence[NewEntry]) -> dict[str, EntryUse]:
        """Returns where the session wrote or inherited these entry ids. A sibling fork's use is no conflict."""
        uses = [(new.sent.entry_id, use) for new in entries for use in self.uses[session.tree_id, new.sent.entry_id]]
        source = session.source_checkpoint
        down_to = min((use.checkpoint.position for _, use in uses), default=source.position + 1)
        inherited = (
            await segments.path(self.tx, session, source, down_to=down_to) if down_to <= source.position else None
        )
        return {
            entry_id: use
            for entry_id, use in uses
            if use.session_id == session.session_id or (inherited and inherited.contains(use.checkpoint))
        }
