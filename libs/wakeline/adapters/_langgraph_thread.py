"""A LangGraph thread in a session: reads its checkpoints, and stores waiting writes together in one append."""

import contextlib
import copy
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from typing import Any

from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    DeltaChannelHistory,
    PendingWrite,
    TranscriptConflictError,
    writes_sort_key,
)
from langgraph.checkpoint.serde.base import SerializerProtocol

from wakeline import _session_reads
from wakeline._errors import Aborted, NotFound
from wakeline._sans_io import Plan, call
from wakeline.adapters import _langgraph_layout as layout
from wakeline.adapters._langchain_messages import FORMAT, MessageIndex, unpack
from wakeline.adapters._langgraph_batch import Batch, MustBranch, Operation, Parents, starts_a_branch
from wakeline.adapters._langgraph_layout import ROOT, CheckpointReader, Saved, WritesRecord
from wakeline.adapters._langgraph_pruning import prunable_keys
from wakeline.adapters._langgraph_values import decode
from wakeline.adapters._session_mirror import MAX_WRITE_ATTEMPTS, SessionMirror
from wakeline.adapters._transcript import Transcript
from wakeline.history.v1.service_pb2 import CreateSessionRequest, ForkSessionRequest, GetSessionRequest
from wakeline.history.v1.state_pb2 import StateValue

LABELS = {"framework": FORMAT}

# Enough for a checkpoint and the writes of a few tasks. More take a second call.
_FIRST_VALUES = 6
_MAX_OPERATIONS_IN_A_BATCH = 100
_MAX_REMEMBERED_CHECKPOINTS = 256


class Thread(SessionMirror):
    form = FORMAT

    def __init__(self, owner: str, name: str, alias: str) -> None:
        super().__init__(owner, name, alias)
        # Operations wait here, and whichever caller gets the lock stores them all.
        self.waiting = deque[Operation]()
        # The highest checkpoint id that was read or put in each namespace, or "" if it was found to have none.
        self.highest_ids: dict[str, str] = {}
        self._last_sequence = 0

    def forget(self) -> None:
        super().forget()
        self._index = MessageIndex()
        self._parents: Parents = {}
        # The large values of the checkpoint that was read last, by key.
        self._values: dict[str, bytes] = {}
        # The root graph's latest checkpoint, and the session and revision at which that was known.
        self._latest_id: str | None = None
        self._latest_at: tuple[str, int] | None = None

    def find(self, serde: SerializerProtocol, namespace: str, checkpoint_id: str | None) -> Plan[Any, Saved | None]:
        """Loads the session, and returns a checkpoint, or by default the namespace's latest."""
        prefix = (
            layout.checkpoint_key(namespace, checkpoint_id) if checkpoint_id else layout.namespace_prefix(namespace)
        )
        saved = None
        if loaded := (yield from self.load(key_prefix=prefix, max_state_values=_FIRST_VALUES)):
            reader = CheckpointReader(serde, self.session_id, prefix)
            reader.add_page(loaded.state, has_more=loaded.has_more_state)
            saved = yield from reader.next()
        if self._latest_at != (self.session_id, self.revision):
            # Another writer may have moved the transcript to a branch that these are not on.
            self._parents.clear()
        if namespace == ROOT and not checkpoint_id:
            self._latest_id, self._latest_at = saved.checkpoint_id if saved else None, (self.session_id, self.revision)
        if saved and self.transcript.passes_through(saved.value.checkpoint_id, saved.value.position):
            # A copy, because the graph changes the versions of the checkpoint that it is given.
            self._parents[namespace, saved.checkpoint_id] = copy.deepcopy(saved.record)
        if saved or not checkpoint_id:
            self.note_seen(namespace, saved.checkpoint_id if saved else "")
        return saved

    def note_seen(self, namespace: str, checkpoint_id: str) -> None:
        self.highest_ids[namespace] = max(self.highest_ids.pop(namespace, ""), checkpoint_id)
        _trim(self.highest_ids)

    def channel_values(
        self, serde: SerializerProtocol, saved: Saved, names: Iterable[str]
    ) -> Plan[Any, dict[str, Any]]:
        channels = {name: saved.record.channels[name] for name in names}
        keys, cached = {each for each in channels.values() if isinstance(each, str)}, self._values
        large = {key: cached[key] for key in keys & cached.keys()}
        if missing := sorted(keys - large.keys()):
            large |= {each.key: each.value for each in (yield from _session_reads.state([self.session_id], missing))}
        if len(large) < len(keys):
            raise LookupError(f"Thread {self.name!r} was deleted or rewound while it was being read.")
        self._values = large or cached
        transcript = yield from self.transcript_through(saved.value.checkpoint_id, saved.value.position)
        packed = {name: large[each] if isinstance(each, str) else each for name, each in channels.items()}
        return {name: decode(unpack(serde, each), transcript, serde) for name, each in packed.items()}

    def pending_writes(self, serde: SerializerProtocol, saved: Saved) -> Plan[Any, list[PendingWrite]]:
        """Replays the calls of `put_writes`. The first write to a slot wins, unless all of a call's are special."""
        slots: dict[tuple[str, int], tuple[str, str, Any]] = {}
        for value in saved.writes:
            self._last_sequence = max(self._last_sequence, layout.sequence_of(value))
            transcript = yield from self.transcript_through(value.checkpoint_id, value.position)
            task_id, task_path, writes = WritesRecord(*unpack(serde, value.value))
            replaces = all(name in WRITES_IDX_MAP for name, _ in writes)
            for index, (name, node) in enumerate(writes):
                if (slot := (task_id, WRITES_IDX_MAP.get(name, index))) not in slots or replaces:
                    path = slots[slot][0] if slot in slots else task_path
                    slots[slot] = path, name, decode(node, transcript, serde)
        ordered = sorted(slots, key=lambda slot: writes_sort_key(slots[slot][0], *slot))
        return [(slot[0], *slots[slot][1:]) for slot in ordered]

    def delta_history(
        self, serde: SerializerProtocol, child: Saved, channels: Sequence[str]
    ) -> Plan[Any, dict[str, DeltaChannelHistory]]:
        """Walks back from a checkpoint, collecting each channel's writes until an ancestor has its value."""
        namespace, parent_id = child.record.namespace, child.record.parent_id
        prefix = layout.namespace_prefix(namespace)
        reader = CheckpointReader(serde, self.session_id, prefix, child.value.key)
        writes, seeds = defaultdict[str, list[PendingWrite]](list), dict[str, Any]()
        while parent_id and (wanted := set(channels) - seeds.keys()):
            if parent_id > child.checkpoint_id:
                # The clocks that made the two ids disagreed, so the reader has passed the parent.
                reader = CheckpointReader(serde, self.session_id, prefix)
            if not (parent := (yield from reader.skip_to(parent_id))):
                break
            for write in reversed((yield from self.pending_writes(serde, parent))):
                if write[1] in wanted:
                    writes[write[1]].append(write)
            seeds |= yield from self.channel_values(serde, parent, wanted & parent.record.channels.keys())
            child, parent_id = parent, parent.record.parent_id
        histories = {name: DeltaChannelHistory(writes=writes[name][::-1]) for name in channels}
        for name, seed in seeds.items():
            histories[name]["seed"] = seed
        return histories

    def stored_id(self) -> Plan[Any, str]:
        """Stores what is waiting, and returns the session's id, or "" if there is no session."""
        yield from self.catch_up()
        yield from self.load()
        return self.session_id

    def fork_from(self, session_id: str) -> Plan[Any, None]:
        """Creates the thread as a fork of a session. Raises `ValueError` if the thread exists."""
        request = ForkSessionRequest(source_session_id=session_id, labels=LABELS)
        if (yield from self.stored_id()) or not (yield from self.create(request)):
            raise ValueError(f"Thread {self.name!r} exists already. Copy to a new thread, or delete it first.")
        # A fork answers each open tool call with "not executed", but the copy's graph has yet to run those calls.
        fork = (yield from call("GetSession", GetSessionRequest(session_id=self.session_id))).session
        if fork.source_checkpoint_id != fork.checkpoint_id:
            copied = yield from self._read_back(self.session_id, fork.source_checkpoint_id, self.transcript)
            # An append must write something, so this one removes a key that is never set.
            yield from self.write(copied, [StateValue(key="lg/none")])

    def prune(self, serde: SerializerProtocol) -> Plan[Any, None]:
        """Removes the checkpoints that no namespace's latest one needs."""
        for _ in range(MAX_WRITE_ATTEMPTS):
            with contextlib.suppress(Aborted, NotFound):
                if (yield from self.stored_id()) and (keys := (yield from prunable_keys(serde, self.session_id))):
                    yield from self.write(self.transcript, [StateValue(key=key) for key in keys])
                return
        raise TranscriptConflictError(f"Other writers keep changing thread {self.name!r}.")

    def catch_up(self) -> Plan[Any, None]:
        """Stores what is waiting. An operation whose caller was cancelled must not land in the midst of a later run."""
        if self.waiting:
            yield from self._store_waiting(up_to=self.waiting[-1])

    def store(self, operation: Operation) -> Plan[Any, None]:
        """Stores the waiting operations up to this one, unless an earlier holder of the lock has."""
        yield from self._store_waiting(up_to=operation)
        if operation.error:
            raise operation.error

    def _store_waiting(self, *, up_to: Operation) -> Plan[Any, None]:
        attempts = 0
        while not up_to.is_done:
            first = self.waiting[0]
            try:
                yield from self._store_batch(first)
                attempts = 0
            except (Aborted, NotFound):
                self._latest_at, attempts = None, attempts + 1
                if attempts == MAX_WRITE_ATTEMPTS:
                    first.finish(TranscriptConflictError(f"Other writers keep changing thread {self.name!r}."))
            except Exception as error:
                first.finish(error)
            finally:
                while self.waiting and self.waiting[0].is_done:
                    self.waiting.popleft()

    def _store_batch(self, first: Operation) -> Plan[Any, None]:
        if self._latest_at != (self.session_id, self.revision):
            yield from self.find(first.serde, ROOT, None)
        base, parents = yield from self._base_for(first)
        if not (batch := self._batch(base, parents)):
            return
        if not self.session_id:
            if not (yield from self.create(CreateSessionRequest(labels=LABELS))):
                return
            self._latest_at = self.session_id, self.revision
        yield from self.write(batch.draft, list(batch.state.values()))
        self._latest_id, self._latest_at = batch.latest_id, (self.session_id, self.revision)
        self._parents, self._last_sequence = batch.parents, batch.last_sequence
        _trim(self._parents)
        for operation in batch.operations:
            operation.finish()

    def _base_for(self, first: Operation) -> Plan[Any, tuple[Transcript, Parents]]:
        """Returns the transcript that an operation continues, and the checkpoints whose channels can be reused."""
        put = first.put
        if not (put and first.namespace == ROOT and starts_a_branch(put, self._latest_id)):
            return self.transcript, self._parents
        reader = CheckpointReader(first.serde, self.session_id, layout.checkpoint_key(ROOT, put.parent_id or ""))
        if not (put.parent_id and self.session_id and (parent := (yield from reader.next()))):
            return Transcript(self.form), {}
        branch = yield from self.transcript_through(parent.value.checkpoint_id, parent.value.position)
        # A large value is stored again on a new branch, so that a fork of the branch has it.
        small: dict[str, layout.Channel] = {
            name: each for name, each in parent.record.channels.items() if isinstance(each, bytes)
        }
        return branch.copy(up_to=parent.value.position), {(ROOT, put.parent_id): parent.record._replace(channels=small)}

    def _batch(self, base: Transcript, parents: Parents) -> Batch | None:
        """Encodes the waiting operations up to the first that needs a branch. Returns None if the first one fails."""
        operations = [each for each in self.waiting.copy() if not each.is_done][:_MAX_OPERATIONS_IN_A_BATCH]
        while True:
            batch = Batch(base.copy(), self._index, self._latest_id, dict(parents), self._last_sequence)
            try:
                for operation in operations:
                    batch.add(operation)
            except Exception as error:
                if batch.operations:
                    operations = batch.operations
                elif isinstance(error, MustBranch):
                    base, parents = base.copy(up_to=min(error.position or 0, len(base.entries))), {}
                else:
                    operations[0].finish(error)
                    return None
            else:
                return batch


def _trim(remembered: dict[Any, Any]) -> None:
    while len(remembered) > _MAX_REMEMBERED_CHECKPOINTS:
        del remembered[next(iter(remembered))]
