"""A conversation store for Pydantic AI that keeps message history in Wakeline. It needs the extra `pydantic-ai`."""

import contextlib
import copy
import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from datetime import UTC
from typing import Any

from pydantic import ConfigDict, TypeAdapter
from pydantic_ai.conversation import Conversation
from pydantic_ai.conversation_store import (
    ConversationConflict,
    ConversationDetails,
    ConversationEntry,
    ConversationRecord,
    ConversationStore,
)
from pydantic_ai.run import AgentRunResult

from wakeline import _session_reads
from wakeline._client import AsyncClient, Client
from wakeline._errors import Aborted, NotFound
from wakeline._sans_io import Plan, call
from wakeline.adapters._connection import Connection, current_run_id
from wakeline.adapters._pydantic_ai_messages import FORMAT, is_message, to_entries, to_messages
from wakeline.adapters._session_mirror import MAX_WRITE_ATTEMPTS, SessionMirror, User, owner_of
from wakeline.adapters._transcript import StoredMessage, Transcript
from wakeline.history.v1 import service_pb2 as pb
from wakeline.history.v1.session_pb2 import Session
from wakeline.history.v1.state_pb2 import StateValue

__all__ = ["WakelineConversationStore"]

_LABELS = {"framework": FORMAT}
_RECORD_KEY = "pydantic-ai/record"

# `read_history` is given only an entry's id. `ConversationStore` always reads that conversation's record just before.
_last_read: ContextVar["_Mirror | None"] = ContextVar("last_read", default=None)
# The trace of the run that is being saved. It has usually ended, and so is not the current one.
_saved_run_id = ContextVar("saved_run_id", default="")


@dataclass
class _Stored:
    """A conversation's record, and where its branches end."""

    __pydantic_config__ = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    record: ConversationRecord
    # The checkpoint id and the position of each entry in `record.branches`.
    tips: dict[str, tuple[str, int]] = field(default_factory=dict)
    # When the session that has those branches was created, in microseconds. A fork or an import does not have them.
    created: int = 0


_STORED = TypeAdapter(_Stored)


class _Mirror(SessionMirror):
    form = FORMAT

    def forget(self) -> None:
        super().forget()
        self.stored: _Stored | None = None
        self.created = 0

    def read(self) -> Plan[Any, ConversationRecord | None]:
        if not (loaded := (yield from self.load_with_state(key_prefix=_RECORD_KEY))):
            return None
        self.created, self.stored = loaded.session.create_time.ToMicroseconds(), None
        head_id = next((_id(each) for each in reversed(self.transcript.messages) if is_message(each)), None)
        if loaded.state or head_id:
            self.stored = stored = _stored(loaded.session, self.name, loaded.state)
            if stored.record.head_id != head_id:
                # Something else appended to the session, or rewound it into the middle of a turn.
                revision = f"{stored.record.revision}@{self.transcript.checkpoint_id}"
                stored.record = replace(stored.record, head_id=head_id, revision=revision, deferred_tool_requests=None)
        return copy.deepcopy(self.stored.record) if self.stored else None

    def history(self, head_id: str | None) -> Plan[Any, Transcript]:
        """Returns a copy of the transcript that ends with this message, on any branch. Raises `LookupError`."""
        if head_id is None:
            return Transcript(self.form)
        tips = reversed(self.stored.tips.values()) if self.stored else ()
        for tip in (("", 0), *tips):
            with contextlib.suppress(NotFound):
                branch = yield from self.transcript_through(*tip)
                if found := next((each for each in reversed(branch.messages) if _id(each) == head_id), None):
                    return branch.copy(up_to=found.last)
        raise LookupError(f"Conversation {self.name!r} has no entry {head_id!r}.")

    def change(
        self, expected_revision: str | None, apply: Callable[[_Stored | None], Plan[Any, None]]
    ) -> Plan[Any, None]:
        """Runs a write if the conversation has the expected revision, and again if something else changed meanwhile."""
        for attempt in range(MAX_WRITE_ATTEMPTS):
            if attempt or not self.stored or self.stored.record.revision != expected_revision:
                record = yield from self.read()
                if (record.revision if record else None) != expected_revision:
                    break
            with contextlib.suppress(Aborted, NotFound):
                return (yield from apply(self.stored))
        raise ConversationConflict(self.name)

    def store(self, draft: Transcript, record: ConversationRecord) -> Plan[Any, None]:
        tips = dict(self.stored.tips) if self.stored else {}
        if self.stored and (left := self.stored.record.head_id):
            tips[left] = self.transcript.checkpoint_id, len(self.transcript.entries)
        stored = _Stored(record, {tip: tips[tip] for tip in record.branches if tip in tips}, self.created)
        encoded = _STORED.dump_json(stored)
        yield from self.write(draft, [StateValue(key=_RECORD_KEY, value=encoded)])
        self.stored = _STORED.validate_json(encoded)


class WakelineConversationStore(ConversationStore):
    """Keeps each conversation in a Wakeline session. Deleting a conversation erases what no fork of it shares."""

    def __init__(self, client: AsyncClient | Client, *, user: User = None) -> None:
        """An `AsyncClient` is faster, but only a `Client` works with several event loops.

        Args:
            client: The client to call Wakeline with.
            user: The end user who owns the conversations, or a function that returns the current one. The default is
                the token's own user.
        """
        self._connection = Connection(client)
        self._user = user

    async def save(
        self, conversation: Conversation | AgentRunResult[Any], *, scope: str | None = None
    ) -> list[ConversationEntry]:
        traceparent = conversation._traceparent(required=False) if isinstance(conversation, AgentRunResult) else None
        token = _saved_run_id.set(traceparent.split("-")[1] if traceparent else "")
        try:
            return await super().save(conversation, scope=scope)
        finally:
            _saved_run_id.reset(token)

    async def read_record(self, conversation_id: str) -> ConversationRecord | None:
        _last_read.set(mirror := self._mirror(conversation_id))
        return await self._connection.run_async(mirror.read(), mirror.lock)

    async def read_records(self, *, scope: str | None = None, limit: int | None = None) -> list[ConversationRecord]:
        records = await self._connection.run_async(_list(owner_of(self._user), scope))
        return sorted(records, key=lambda record: record.updated_at, reverse=True)[:limit]

    async def read_history(self, head_id: str | None, *, limit: int | None = None) -> list[ConversationEntry]:
        """Returns the entries up to `head_id`, which must be in the conversation that this task read last."""
        if head_id is None:
            return []
        mirror = self._last_read()
        transcript = await self._connection.run_async(mirror.history(head_id), mirror.lock)
        stored = list(filter(is_message, transcript.messages))
        skipped = 0 if limit is None else max(len(stored) - limit, 0)
        ids = [None, *map(_id, stored)]
        return [
            ConversationEntry(id=_id(stored[index]), parent_id=ids[index], message=message)
            for index, message in enumerate(to_messages(stored[skipped:]), skipped)
        ]

    async def read_entry(self, entry_id: str) -> ConversationEntry:
        """Returns an entry of the conversation that this task read last."""
        return (await self.read_history(entry_id, limit=1))[0]

    async def write_record(
        self,
        record: ConversationRecord,
        *,
        new_entries: Sequence[ConversationEntry] = (),
        expected_revision: str | None,
    ) -> None:
        mirror, run_id = self._mirror(record.conversation_id), _saved_run_id.get() or current_run_id()
        entries = []
        for each in new_entries:
            entries += to_entries(each.message, run_id)
            entries[-1].entry_id = each.id
        base_id = new_entries[0].parent_id if new_entries else record.head_id

        def write(stored: _Stored | None) -> Plan[Any, None]:
            if not mirror.session_id:
                yield from self._create(mirror, record, base_id)
            draft = yield from mirror.history(base_id)
            draft.extend(entries)
            details = stored.record if stored else record
            yield from mirror.store(draft, replace(record, title=details.title, metadata=details.metadata))

        try:
            await self._connection.run_async(mirror.change(expected_revision, write), mirror.lock)
        except LookupError:
            raise ConversationConflict(record.conversation_id) from None

    async def write_details(
        self,
        conversation_id: str,
        details: ConversationDetails,
        *,
        expected_revision: str,
        expected: ConversationDetails | None = None,
    ) -> ConversationRecord:
        mirror, written = self._mirror(conversation_id), []

        def write(stored: _Stored | None) -> Plan[Any, None]:
            if not stored or any(getattr(stored.record, name) != value for name, value in (expected or {}).items()):
                raise ConversationConflict(conversation_id)
            written.append(replace(stored.record, **details))
            yield from mirror.store(mirror.transcript, written[-1])

        await self._connection.run_async(mirror.change(expected_revision, write), mirror.lock)
        return copy.deepcopy(written[-1])

    async def delete_record(self, conversation_id: str, *, expected_revision: str) -> None:
        mirror = self._mirror(conversation_id)

        def delete(_: _Stored | None) -> Plan[Any, None]:
            session = (yield from call("GetSession", pb.GetSessionRequest(session_id=mirror.session_id))).session
            if session.revision != mirror.revision:
                raise ConversationConflict(conversation_id)
            yield from call("DeleteSession", pb.DeleteSessionRequest(session_id=session.session_id, etag=session.etag))
            mirror.forget()

        await self._connection.run_async(mirror.change(expected_revision, delete), mirror.lock)

    def _mirror(self, conversation_id: str) -> _Mirror:
        return _Mirror.of(self._connection, owner_of(self._user), conversation_id)

    def _last_read(self) -> _Mirror:
        if (mirror := _last_read.get()) is None or mirror.owner != owner_of(self._user):
            raise LookupError("An entry is found through its conversation, so load that first.")
        return mirror

    def _create(self, mirror: _Mirror, record: ConversationRecord, base_id: str | None) -> Plan[Any, None]:
        """Creates the session. One that starts from stored entries is a fork, and shares them."""
        request: pb.CreateSessionRequest | pb.ForkSessionRequest = pb.CreateSessionRequest()
        if base_id is not None:
            source = self._last_read()
            checkpoint_id = (yield from source.history(base_id)).checkpoint_id
            request = pb.ForkSessionRequest(source_session_id=source.session_id, checkpoint_id=checkpoint_id)
        request.labels.update(_labels(record.scope))
        is_new = yield from mirror.create(request)
        yield from mirror.read()
        # A fork starts with its source's record. Any other record was saved by a writer that came first.
        if mirror.stored and not (is_new and base_id):
            raise ConversationConflict(mirror.name)


def _list(owner: str, scope: str | None) -> Plan[Any, list[ConversationRecord]]:
    found = yield from _session_reads.own_sessions(owner, _labels(scope))
    state = defaultdict(list)
    for value in (yield from _session_reads.state([each.session_id for each in found], key_prefix=_RECORD_KEY)):
        state[value.session_id].append(value)
    saved = (each for each in found if each.session_id in state)
    records = (_stored(each, each.alias or each.session_id, state[each.session_id]).record for each in saved)
    return [record for record in records if scope in (None, record.scope)]


def _stored(session: Session, name: str, state: Iterable[StateValue]) -> _Stored:
    for value in state:
        stored = _STORED.validate_json(value.value)
        if stored.created == session.create_time.ToMicroseconds():
            return stored
        return _Stored(replace(stored.record, conversation_id=name, branches=[], branch_deferred_tool_requests={}))
    time = session.update_time.ToDatetime(UTC)
    return _Stored(ConversationRecord(conversation_id=name, head_id=None, revision="", updated_at=time))


def _labels(scope: str | None) -> dict[str, str]:
    if scope is None:
        return _LABELS
    # A scope may be any text, and a label may not.
    return _LABELS | {"pydantic-ai.scope": hashlib.sha256(ascii(scope).encode()).hexdigest()[:32]}


def _id(message: StoredMessage) -> str:
    return message.entries[-1].entry_id
