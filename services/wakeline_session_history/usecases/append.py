"""Applies a group of one tenant's appends in a few SQL statements, whatever the group's size."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from wakeline._replay_sessions import REPLAY_LABEL
from wakeline.history.v1.events_pb2 import EntriesAppended
from wakeline.history.v1.state_pb2 import SharedStateValue, StateValue
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.errors import DomainError
from wakeline_chassis.identity.caller import Caller
from wakeline_session_history.domain import state_rules
from wakeline_session_history.domain.append_rules import EntryUse, NewEntry, PlacedEntry, assign_positions, find_repeat
from wakeline_session_history.domain.errors import SessionNotFound
from wakeline_session_history.domain.segment_tree import START, Checkpoint
from wakeline_session_history.domain.session import Session
from wakeline_session_history.domain.state_rules import PlacedValue
from wakeline_session_history.store import appends, run_entries, segments, sessions, shared_state, state
from wakeline_session_history.usecases.update_and_rewind import move_head


@dataclass(frozen=True, slots=True)
class Append:
    caller: Caller
    session_id: str
    entries: Sequence[NewEntry]
    expected_position: int | None
    expected_checkpoint_id: str
    expected_revision: int = 0
    state: Sequence[StateValue] = ()
    shared_state: Sequence[SharedStateValue] = ()
    # The checkpoint id or the position that the entries follow, if that is not the head.
    branch_from: str | int | None = None

    @property
    def size_bytes(self) -> int:
        return sum(new.sent.ByteSize() for new in self.entries)

    @property
    def can_join_a_group(self) -> bool:
        """A branch writes before it can be rejected, and shared state takes locks in an order of its own."""
        return self.branch_from is None and not self.shared_state


async def append_alone(tx: Transaction, append: Append, *, emit_events: bool, compress: bool) -> Checkpoint:
    """Applies any append in its caller's own transaction, which a rejection rolls back."""
    (outcome,) = await append_all(tx, [append], emit_events=emit_events, compress=compress)
    if isinstance(outcome, DomainError):
        raise outcome
    return outcome


async def append_all(
    tx: Transaction, group: Sequence[Append], *, emit_events: bool, compress: bool = True
) -> list[Checkpoint | DomainError]:
    entry_ids = defaultdict[str, list[str]](list)
    for append in group:
        entry_ids[append.session_id] += (new.sent.entry_id for new in append.entries)
    locked, may_be_used = await sessions.lock_for_append(tx, entry_ids)
    ids = {(s.tree_id, each) for s in locked.values() for each in entry_ids[s.session_id]} if may_be_used else ()
    pending = _AppendGroup(tx, locked, await appends.uses(tx, ids), emit_events, compress)
    outcomes: list[Checkpoint | DomainError] = []
    for append in group:
        try:
            outcomes.append(await pending.add(append))
        except DomainError as error:
            outcomes.append(error)
    await pending.write()
    return outcomes


@dataclass(slots=True)
class _AppendGroup:
    """The appends accepted so far in a transaction. Each sees the earlier ones, and a rejected one has no effect."""

    tx: Transaction
    locked: dict[str, Session]
    uses: defaultdict[appends.IdInTree, list[EntryUse]]
    emit_events: bool
    compress: bool
    changed: dict[str, Session] = field(default_factory=dict)
    placed: list[PlacedEntry] = field(default_factory=list)
    values: list[PlacedValue] = field(default_factory=list)
    last_of_runs: dict[run_entries.RunInSession, Checkpoint] = field(default_factory=dict)
    # The ids of the changed sessions that got their first user text.
    opened: set[str] = field(default_factory=set)

    async def write(self) -> None:
        await appends.write(self.tx, self.placed, self.changed.values(), opened=self.opened, compress=self.compress)
        await state.write(self.tx, self.values)
        await run_entries.write(self.tx, self.last_of_runs)
        self.opened.clear()
        self.locked |= self.changed
        self.changed, self.placed, self.values, self.last_of_runs = {}, [], [], {}

    async def add(self, append: Append) -> Checkpoint:
        """Returns the checkpoint of the append's last entry, or `START` if it has none."""
        if append.state and append.session_id in self.changed:
            # One statement cannot write two versions of a key, and a repeat is recognized by the stored state.
            await self.write()
        session = self.changed.get(append.session_id) or self.locked.get(append.session_id)
        if session is None or not append.caller.sees(session.owner):
            raise SessionNotFound
        # Check for a repeat before comparing the head, because the first attempt is what moved the head.
        if first_result := find_repeat(session, append.entries, await self._in_use(session, append.entries)):
            return first_result
        if await self._repeats_state(session, append):
            return START
        session.check_preconditions(
            revision=append.expected_revision,
            position=append.expected_position,
            checkpoint_id=append.expected_checkpoint_id,
        )
        if append.branch_from is not None:
            # The branch and its entries are one change, and so one revision.
            session = (await move_head(self.tx, session, append.branch_from))._replace(revision=session.revision)
        placed = assign_positions(session, append.entries, self.tx.now, append.caller.user_other_than(session.owner))
        head = placed[-1].head if placed else session.head
        changed = session.with_changes(self.tx.now, head=head)
        self.values += await self._place_state(changed, append.state)
        await shared_state.write(self.tx, session.owner, append.shared_state)

        self.placed += placed
        self.changed[session.session_id] = self._with_opening(session, changed, placed)
        for each in placed:
            written = EntryUse(session.session_id, each.head.checkpoint, each.digest)
            self.uses[session.tree_id, each.entry.entry_id].append(written)
            if each.entry.run_id:
                self.last_of_runs[session.session_id, each.entry.run_id] = each.head.checkpoint
        if not placed:
            return START
        if self.emit_events:
            self.tx.emit(
                EntriesAppended(
                    session_id=session.session_id,
                    owner=session.owner,
                    first_position=session.head.position + 1,
                    last_position=head.position,
                    checkpoint_id=str(head.checkpoint),
                    size_bytes=append.size_bytes,
                    replay_id=session.labels.get(REPLAY_LABEL, ""),
                )
            )
        return head.checkpoint

    def _with_opening(self, before: Session, after: Session, placed: Sequence[PlacedEntry]) -> Session:
        """Keeps the session's first user text, if it is among these entries."""
        if before.has_own_user_text or not after.has_own_user_text:
            return after
        self.opened.add(after.session_id)
        return after.opened_with(next(each.head.preview for each in placed if each.head.preview != before.head.preview))

    async def _repeats_state(self, session: Session, append: Append) -> bool:
        """Recognizes a repeated append that has no entries: the revision after the expected one wrote its values."""
        if append.entries or session.revision <= append.expected_revision:
            return False
        sent = {each.key: state_rules.content(each) for each in append.state}
        return await state.written_by_revision(self.tx, session, append.expected_revision + 1) == sent

    async def _place_state(self, session: Session, values: Sequence[StateValue]) -> list[PlacedValue]:
        base = session.head.checkpoint
        if session.head.position > session.base_position and state_rules.is_any_at_base(session, values):
            base = await segments.base_of(self.tx, session)
        return state_rules.place(session, values, base)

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
