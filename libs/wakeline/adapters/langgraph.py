"""A checkpoint saver for LangGraph that keeps threads in Wakeline. It needs the extra `langgraph`."""

import threading
import time
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from typing import Any, cast

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    DeltaChannelHistory,
    get_checkpoint_id,
    get_serializable_checkpoint_metadata,
)
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.constants import START

from wakeline import _session_reads
from wakeline._client import AsyncClient, Client
from wakeline._sans_io import Plan
from wakeline.adapters import _langgraph_layout as layout
from wakeline.adapters._connection import Connection, current_run_id
from wakeline.adapters._langgraph_batch import Operation, Put, Writes
from wakeline.adapters._langgraph_layout import CheckpointReader, Saved
from wakeline.adapters._langgraph_thread import LABELS, Thread
from wakeline.adapters._session_mirror import User, owner_of

__all__ = ["WakelineSaver"]

# Held writes whose checkpoint has not come by then belong to a run that failed.
_HOLD_SECONDS = 900


class _ChosenId(str):
    """A checkpoint id that the caller asked for. LangGraph hands it back to `put`, where it shows time travel."""

    __slots__ = ()


class _HeldWrites:
    """Holds a running graph's writes that can go with its next `put`, so that a step takes one call.

    LangGraph saves in the background, so writes can overtake their checkpoint, and nobody can read them before it is
    stored. The writes of the start task only copy the input, which its checkpoint already has.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._held: dict[object, tuple[float, list[Writes]]] = {}

    def hold(self, thread: Thread, namespace: str, writes: Writes) -> bool:
        """Holds the writes and returns True, unless they must be stored at once."""
        copies_input = writes.task_path.endswith(START) and not any(name in WRITES_IDX_MAP for name, _ in writes.writes)
        with self._lock:
            highest = thread.highest_ids.get(namespace)
            if (
                highest is None
                or writes.checkpoint_id < highest
                or (writes.checkpoint_id == highest and not copies_input)
            ):
                return False
            key = thread.owner, thread.name, namespace, writes.checkpoint_id
            self._held.setdefault(key, (time.monotonic(), []))[1].append(writes)
            while self._held[oldest := next(iter(self._held))][0] < time.monotonic() - _HOLD_SECONDS:
                del self._held[oldest]
        return True

    def around(self, thread: Thread, namespace: str, put: Put) -> list[Writes | Put]:
        """Returns the held writes of a checkpoint's parent, the checkpoint, and its own held writes."""
        with self._lock:
            thread.note_seen(namespace, put.checkpoint["id"])
            before, after = (
                self._held.pop((thread.owner, thread.name, namespace, checkpoint_id), (0, []))[1]
                for checkpoint_id in (put.parent_id, put.checkpoint["id"])
            )
        return [*before, put, *after]


class WakelineSaver(BaseCheckpointSaver[int]):
    """Keeps each thread in a Wakeline session: its messages as entries, once each, and its checkpoints as state.

    A run that another has overtaken on its thread gets `langgraph.checkpoint.base.TranscriptConflictError`.
    """

    def __init__(
        self, client: Client | AsyncClient, *, user: User = None, serde: SerializerProtocol | None = None
    ) -> None:
        """A `Client` serves both `invoke` and `ainvoke`. An `AsyncClient` serves only the latter, with no threads.

        Args:
            client: The client to call Wakeline with.
            user: The end user who owns the threads, or a function that returns the current one. The default is the
                token's own user.
            serde: LangGraph's serializer. With any but a `JsonPlusSerializer`, messages are not stored as entries.
        """
        super().__init__(serde=serde)
        self._connection = Connection(client)
        self._user = user
        self._held = _HeldWrites()

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        thread = self._thread(config)
        return self._connection.run(self._get(thread, config), thread.lock)

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        thread = self._thread(config)
        return await self._connection.run_async(self._get(thread, config), thread.lock)

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,  # noqa: A002
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        run, listing = self._connection.run, _Listing(self.serde, config, filter, before, limit)
        for thread in [self._thread(config)] if config else run(self._all_threads()):
            run(listing.include(thread), thread.lock)
        while found := run(listing.next()):
            yield found

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,  # noqa: A002
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        run, listing = self._connection.run_async, _Listing(self.serde, config, filter, before, limit)
        for thread in [self._thread(config)] if config else await run(self._all_threads()):
            await run(listing.include(thread), thread.lock)
        while found := await run(listing.next()):
            yield found

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        thread = self._thread(config)
        self._connection.run(self._put(thread, config, checkpoint, metadata, new_versions), thread.lock)
        return _config(config["configurable"]["thread_id"], _namespace(config), checkpoint["id"])

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        thread = self._thread(config)
        await self._connection.run_async(self._put(thread, config, checkpoint, metadata, new_versions), thread.lock)
        return _config(config["configurable"]["thread_id"], _namespace(config), checkpoint["id"])

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        thread = self._thread(config)
        if plan := self._put_writes(thread, config, writes, task_id, task_path):
            self._connection.run(plan, thread.lock)

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        thread = self._thread(config)
        if plan := self._put_writes(thread, config, writes, task_id, task_path):
            await self._connection.run_async(plan, thread.lock)

    def delete_thread(self, thread_id: str) -> None:
        thread = self._named(thread_id)
        self._connection.run(thread.delete(), thread.lock)

    async def adelete_thread(self, thread_id: str) -> None:
        thread = self._named(thread_id)
        await self._connection.run_async(thread.delete(), thread.lock)

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        """Forks a thread's current branch into a new thread. Raises `ValueError` if the target exists."""
        source, target = self._named(source_thread_id), self._named(target_thread_id)
        if session_id := self._connection.run(source.stored_id(), source.lock):
            self._connection.run(target.fork_from(session_id), target.lock)

    async def acopy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        source, target = self._named(source_thread_id), self._named(target_thread_id)
        if session_id := await self._connection.run_async(source.stored_id(), source.lock):
            await self._connection.run_async(target.fork_from(session_id), target.lock)

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        """Deletes threads, or with "keep_latest" hides their earlier checkpoints, which frees no disk."""
        for thread, plan in self._prunings(thread_ids, strategy):
            self._connection.run(plan, thread.lock)

    async def aprune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        for thread, plan in self._prunings(thread_ids, strategy):
            await self._connection.run_async(plan, thread.lock)

    def get_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        thread = self._thread(config)
        return self._connection.run(self._delta_history(thread, config, channels), thread.lock)

    async def aget_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        thread = self._thread(config)
        return await self._connection.run_async(self._delta_history(thread, config, channels), thread.lock)

    def _thread(self, config: RunnableConfig) -> Thread:
        return self._named(config["configurable"]["thread_id"])

    def _named(self, thread_id: object) -> Thread:
        return Thread.of(self._connection, owner_of(self._user), str(thread_id))

    def _prunings(self, thread_ids: Sequence[str], strategy: str) -> Iterator[tuple[Thread, Plan[Any, None]]]:
        if isinstance(thread_ids, str):
            raise TypeError("thread_ids must be a list of ids, not one string.")
        if strategy not in ("keep_latest", "delete"):
            raise ValueError(f'The strategy must be "keep_latest" or "delete", not {strategy!r}.')
        for thread in map(self._named, thread_ids):
            yield thread, thread.delete() if strategy == "delete" else thread.prune(self.serde)

    def _all_threads(self) -> Plan[Any, Sequence[Thread]]:
        owner = owner_of(self._user)
        sessions = yield from _session_reads.own_sessions(owner, LABELS)
        return [Thread.of(self._connection, owner, each.alias or each.session_id) for each in sessions]

    def _get(self, thread: Thread, config: RunnableConfig) -> Plan[Any, CheckpointTuple | None]:
        yield from thread.catch_up()
        chosen = get_checkpoint_id(config)
        if not (saved := (yield from thread.find(self.serde, _namespace(config), chosen))):
            return None
        return (yield from _to_tuple(self.serde, thread, saved, is_chosen=bool(chosen)))

    def _delta_history(
        self, thread: Thread, config: RunnableConfig, channels: Sequence[str]
    ) -> Plan[Any, Mapping[str, DeltaChannelHistory]]:
        if not (saved := (yield from thread.find(self.serde, _namespace(config), get_checkpoint_id(config)))):
            return {name: DeltaChannelHistory(writes=[]) for name in channels}
        return (yield from thread.delta_history(self.serde, saved, channels))

    def _put(
        self,
        thread: Thread,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> Plan[Any, None]:
        parent_id = get_checkpoint_id(config)
        may_branch = isinstance(parent_id, _ChosenId) or metadata.get("source") == "fork" or not _is_from_graph(config)
        stored_metadata = dict(get_serializable_checkpoint_metadata(config, metadata))
        put = Put(checkpoint, str(parent_id) if parent_id else None, stored_metadata, new_versions, may_branch)
        return self._queued(thread, config, self._held.around(thread, _namespace(config), put))

    def _put_writes(
        self, thread: Thread, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str
    ) -> Plan[Any, None] | None:
        step = Writes(str(config["configurable"]["checkpoint_id"]), task_id, task_path, tuple(writes))
        if not writes or (_is_from_graph(config) and self._held.hold(thread, _namespace(config), step)):
            return None
        return self._queued(thread, config, [step])

    def _queued(self, thread: Thread, config: RunnableConfig, steps: Sequence[Writes | Put]) -> Plan[Any, None]:
        """Queues an operation before its caller waits for the lock, so that the holder can store it with its own."""
        operation = Operation(_namespace(config), steps, self.serde, current_run_id())
        thread.waiting.append(operation)
        return thread.store(operation)


class _Listing:
    """The checkpoints that match a call of `list`, the latest first. Only those that are asked for are decoded."""

    def __init__(
        self,
        serde: SerializerProtocol,
        config: RunnableConfig | None,
        metadata: dict[str, Any] | None,
        before: RunnableConfig | None,
        limit: int | None,
    ) -> None:
        self._serde, self._metadata, self._left = serde, metadata or {}, limit
        self._namespace = config["configurable"].get("checkpoint_ns") if config else None
        self._only_id = get_checkpoint_id(config) if config else None
        self._before_id = get_checkpoint_id(before) if before else None
        self._reading: tuple[Thread, CheckpointReader] | None = None
        # Oldest first. Several namespaces or threads are not stored in one order, and are read whole.
        self._found: list[tuple[Thread, Saved]] = []

    def include(self, thread: Thread) -> Plan[Any, None]:
        if not (yield from thread.load()):
            return
        if (namespace := self._namespace) is not None:
            only, before = (
                each and layout.checkpoint_key(namespace, each) for each in (self._only_id, self._before_id)
            )
            prefix = only or layout.namespace_prefix(namespace)
            self._reading = thread, CheckpointReader(self._serde, thread.session_id, prefix, before or "")
            return
        reader = CheckpointReader(self._serde, thread.session_id, layout.ALL_NAMESPACES)
        while saved := (yield from reader.next()):
            if self._matches(saved):
                self._found.append((thread, saved))
        self._found.sort(key=lambda found: found[1].checkpoint_id)

    def next(self) -> Plan[Any, CheckpointTuple | None]:
        if self._left is not None and self._left <= 0:
            return None
        while self._reading and not self._found and (saved := (yield from self._reading[1].next())):
            if self._matches(saved):
                self._found.append((self._reading[0], saved))
        if not self._found:
            return None
        self._left = self._left and self._left - 1
        thread, found = self._found.pop()
        thread.note_seen(found.record.namespace, found.checkpoint_id)
        return (yield from _to_tuple(self._serde, thread, found, is_chosen=True))

    def _matches(self, saved: Saved) -> bool:
        is_early = not self._before_id or saved.checkpoint_id < self._before_id
        is_named = not self._only_id or saved.checkpoint_id == self._only_id
        return is_early and is_named and _contains(saved.record.metadata, self._metadata)


def _to_tuple(
    serde: SerializerProtocol, thread: Thread, saved: Saved, *, is_chosen: bool
) -> Plan[Any, CheckpointTuple]:
    record = saved.record
    values = yield from thread.channel_values(serde, saved, record.channels)
    return CheckpointTuple(
        _config(thread.name, record.namespace, _ChosenId(saved.checkpoint_id) if is_chosen else saved.checkpoint_id),
        cast("Checkpoint", {**record.fields, "id": saved.checkpoint_id, "channel_values": values}),
        cast("CheckpointMetadata", record.metadata),
        _config(thread.name, record.namespace, record.parent_id) if record.parent_id else None,
        (yield from thread.pending_writes(serde, saved)),
    )


def _contains(value: object, part: object) -> bool:
    """Matches metadata as `PostgresSaver` does, by JSON containment."""
    if isinstance(part, dict):
        return isinstance(value, dict) and all(key in value and _contains(value[key], part[key]) for key in part)
    if isinstance(part, list | tuple):
        return isinstance(value, list) and all(any(_contains(item, wanted) for item in value) for wanted in part)
    return value == part and isinstance(value, bool) == isinstance(part, bool)


def _is_from_graph(config: RunnableConfig) -> bool:
    """A graph fills in its config's defaults. A program that calls the saver itself, to copy threads, does not."""
    return "recursion_limit" in config


def _namespace(config: RunnableConfig) -> str:
    return str(config["configurable"].get("checkpoint_ns") or "")


def _config(thread_id: str, namespace: str, checkpoint_id: str) -> RunnableConfig:
    return {"configurable": {"thread_id": thread_id, "checkpoint_ns": namespace, "checkpoint_id": checkpoint_id}}
