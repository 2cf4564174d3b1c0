"""Turns calls of a checkpoint saver into one append: the new messages as entries, and the rest as state. No I/O."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import RemoveMessage
from langgraph.checkpoint.base import ChannelVersions, Checkpoint, TranscriptConflictError
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.constants import START

from wakeline.adapters import _langgraph_layout as layout
from wakeline.adapters._langchain_messages import MessageIndex, id_of, pack, unpack
from wakeline.adapters._langgraph_layout import ROOT, Channel, CheckpointRecord
from wakeline.adapters._langgraph_values import CONVERSATION, MessageEdited, Node, ValueEncoder, refers_to
from wakeline.adapters._transcript import Transcript
from wakeline.history.v1.state_pb2 import StateValue

# Checkpoints, by namespace and id.
Parents = dict[tuple[str, str | None], CheckpointRecord]


@dataclass(frozen=True, slots=True)
class Writes:
    """The arguments of `put_writes`."""

    checkpoint_id: str
    task_id: str
    task_path: str
    writes: Sequence[tuple[str, Any]]


@dataclass(frozen=True, slots=True)
class Put:
    """The arguments of `put`."""

    checkpoint: Checkpoint
    parent_id: str | None
    metadata: dict[str, Any]
    new_versions: ChannelVersions
    # False if the parent was the thread's latest checkpoint when it was read, and must still be.
    may_branch: bool


@dataclass(eq=False, slots=True)
class Operation:
    """What one call of the saver stores, atomically."""

    namespace: str
    steps: Sequence[Writes | Put]
    serde: SerializerProtocol
    run_id: str
    is_done: bool = False
    error: Exception | None = None

    @property
    def put(self) -> Put | None:
        return next((step for step in self.steps if isinstance(step, Put)), None)

    def finish(self, error: Exception | None = None) -> None:
        self.is_done, self.error = True, error


class MustBranch(Exception):
    """A checkpoint write cannot be appended to the thread's current messages, so the thread must branch.

    If the write changes stored messages, `position` is that of the last message to keep.
    """

    def __init__(self, position: int | None = None) -> None:
        self.position = position


@dataclass(slots=True)
class Batch:
    draft: Transcript
    index: MessageIndex
    # The id of the root graph's latest checkpoint.
    latest_id: str | None
    # Checkpoints that the draft passes through. A child reuses the channels that have not changed.
    parents: Parents
    last_sequence: int
    operations: list[Operation] = field(default_factory=list)
    state: dict[str, StateValue] = field(default_factory=dict)

    def add(self, operation: Operation) -> None:
        """Adds an operation. If that raises, the batch is unusable."""
        self.index.follow(self.draft)
        encoder = ValueEncoder(self.draft, self.index, operation.serde, operation.run_id)
        for step in operation.steps:
            if isinstance(step, Put):
                self._add_checkpoint(encoder, operation.namespace, step)
            else:
                self._add_writes(encoder, operation.namespace, step)
        self.operations.append(operation)

    def _add_checkpoint(self, encoder: ValueEncoder, namespace: str, put: Put) -> None:
        checkpoint_id, values = put.checkpoint["id"], put.checkpoint["channel_values"]
        parent = self.parents.pop((namespace, put.parent_id), None)
        inherited = parent.channels if parent else {}
        # A copy of a checkpoint has no `new_versions`, although it differs from its parent.
        versions = (
            put.checkpoint["channel_versions"].items() & parent.fields["channel_versions"].items() if parent else ()
        )
        unchanged = {name for name, _ in versions} & inherited.keys() - put.new_versions.keys()
        if namespace == ROOT:
            if starts_a_branch(put, self.latest_id) and self.operations:
                raise MustBranch
            if CONVERSATION not in unchanged:
                self._drop_removed_ending(encoder.serde, inherited.get(CONVERSATION), values.get(CONVERSATION))
            self.latest_id = checkpoint_id
        channels: dict[str, Channel] = {}
        for name, value in values.items():
            if name in unchanged:
                channels[name] = inherited[name]
            else:
                packed = pack(encoder.serde, _encoded_channel(encoder, namespace, name, value))
                channels[name] = self._inline_or_key(packed, inherited.get(name))
        fields = {name: value for name, value in put.checkpoint.items() if name not in ("id", "channel_values")}
        fields["channel_versions"] = dict(put.checkpoint["channel_versions"])
        record = CheckpointRecord(namespace, put.parent_id, fields, put.metadata, channels)
        self._set(layout.checkpoint_key(namespace, checkpoint_id), record.encode(encoder.serde))
        self.parents[namespace, checkpoint_id] = record

    def _add_writes(self, encoder: ValueEncoder, namespace: str, step: Writes) -> None:
        # Messages for an earlier checkpoint, or after one that they remove, belong on a branch that does not exist yet.
        continues = (namespace != ROOT or step.checkpoint_id == self.latest_id) and not self._removes_last(step)
        writes = [(name, encoder.update(name, value, may_append=continues)) for name, value in step.writes]
        self.last_sequence = max(self.last_sequence + 1, time.time_ns() // 1000)
        key = layout.writes_key(namespace, step.checkpoint_id, self.last_sequence)
        self._set(key, pack(encoder.serde, [step.task_id, step.task_path, writes]))

    def _removes_last(self, step: Writes) -> bool:
        lists = (value for name, value in step.writes if name == CONVERSATION and isinstance(value, list))
        removed = {each.id for messages in lists for each in messages if isinstance(each, RemoveMessage)}
        return bool(removed and self.draft.messages) and id_of(self.draft.messages[-1]) in removed

    def _drop_removed_ending(self, serde: SerializerProtocol, before: Channel | None, messages: Any) -> None:
        """Branches to before the last messages if the conversation lost them. Other removed ones stay on record."""
        if not (isinstance(before, bytes) and isinstance(messages, list) and self.draft.messages):
            return
        if messages and getattr(messages[-1], "id", None) == id_of(self.draft.messages[-1]):
            return
        node, ids = unpack(serde, before), {getattr(each, "id", None) for each in messages}
        keep = len(self.draft.entries)
        for stored in reversed(self.draft.messages):
            if not isinstance(stored_id := id_of(stored), str) or stored_id in ids or not refers_to(node, stored.last):
                break
            keep = stored.first - 1
        if keep < len(self.draft.entries):
            raise MustBranch(keep)

    def _inline_or_key(self, packed: bytes, inherited: Channel | None) -> Channel:
        if len(packed) <= layout.MAX_INLINE_BYTES:
            return packed
        if (key := layout.value_key(packed)) != inherited and key not in self.state:
            self._set(key, packed)
        return key

    def _set(self, key: str, value: bytes) -> None:
        self.state[key] = StateValue(key=key, value=value, position=len(self.draft.entries))


def starts_a_branch(put: Put, latest_id: str | None) -> bool:
    """Returns whether a root checkpoint goes back in time. Raises `TranscriptConflictError` if its writer is stale."""
    if latest_id in (put.parent_id, put.checkpoint["id"]):
        return False
    if not put.may_branch:
        raise TranscriptConflictError(
            "Another run changed or deleted this thread after this run read it, so this run's steps were not saved."
            " Run it again."
        )
    return True


def _encoded_channel(encoder: ValueEncoder, namespace: str, name: str, value: Any) -> Node:
    if name == START:
        return encoder.update(name, value)
    try:
        return encoder.channel(name, value, is_conversation=(namespace, name) == (ROOT, CONVERSATION))
    except MessageEdited as edit:
        raise MustBranch(edit.position - 1) from None
