"""Appends a turn's entries to its session, using the runtime's database as a write-ahead log.

Entries are committed there first, with their steps and events. So a reply or a tool result survives an outage or a
crash, and a replica that has lost its lease can append only what its successor would append too.
"""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from datetime import UTC, datetime

import wakeline
from wakeline._entry_text_and_media import text_of
from wakeline.history.v1.entry_pb2 import Entry
from wakeline.history.v1.service_pb2 import GetSessionRequest, ListEntriesRequest
from wakeline.runtime.v1.execution_pb2 import ExecutionEvent, ToolCallEnded, ToolCallStarted
from wakeline_runtime import prompts
from wakeline_runtime.errors import TurnFailed
from wakeline_runtime.tools.interface import ToolResult
from wakeline_runtime.transcript import trajectory_steps
from wakeline_runtime.transcript.entries import TranscriptState, closing_entry, result_entry, takeover_entry
from wakeline_runtime.turn.store import TurnStore

# How long a reply waits for the result of its first call, so that one append serves both.
_WAIT_SECONDS = 0.05
# The most that is deferred. Together with any tool result, it is well within the size limit of an append.
_MAX_WAITING_BYTES = 64 * 2**10


class TranscriptWriter:
    def __init__(self, store: TurnStore, client: wakeline.AsyncClient) -> None:
        self.store = store
        self.state = store.state
        # This client acts as the execution's owner.
        self.client = client
        self.session_id = store.state.execution.session_id
        self.so_far = TranscriptState()
        self._begun: dict[str, datetime] = {}
        self._ended: dict[str, datetime] = {}
        self._append_lock = asyncio.Lock()
        # Pending entries that no replica has tried to append yet, so more can still be batched with them.
        self._deferred: Sequence[Entry] = ()

    async def append(self, entries: Sequence[Entry]) -> None:
        """Commits the entries together with the turn's other changes, and then appends them to the session."""
        async with self._append_lock:
            await self._queue(entries)
            await self._append_pending()

    async def append_deferred(self, entries: Sequence[Entry]) -> None:
        """Commits the entries, and may defer their append to batch it with the next. Follow it with `flush_if_slow`."""
        if sum(entry.ByteSize() for entry in entries) > _MAX_WAITING_BYTES:
            return await self.append(entries)
        async with self._append_lock:
            await self._append_pending()
            await self._queue(entries)
            self._deferred = entries
            return await self.store.commit()

    async def append_answer(self, text: str) -> None:
        """Appends the turn's answer in the model's place."""
        await self.append([closing_entry(self.state.run, text)])

    async def flush(self) -> None:
        async with self._append_lock:
            await self._append_pending()

    @asynccontextmanager
    async def flush_if_slow(self) -> AsyncIterator[None]:
        """Appends deferred entries in the background if the enclosed block takes more than a moment."""
        if not self._deferred:
            yield
            return

        async def soon() -> None:
            await asyncio.sleep(_WAIT_SECONDS)
            await self.flush()

        task = asyncio.create_task(soon())
        try:
            yield
            if self._append_lock.locked():
                # Let a started append finish, or the next append would finish it and commit a step before its entry.
                await asyncio.wait([task])
        finally:
            task.cancel()
            # An error here can be ignored: the entries stay pending, so the next append raises it again.
            await asyncio.gather(task, return_exceptions=True)

    async def take_over(self) -> None:
        """Resumes after failover. Appends a takeover entry first, so the old replica's appends fail the head check."""
        run = self.state.run
        self.state.withdraw_stream()
        await self.append([takeover_entry(run)])

        async def read() -> TranscriptState:
            state, head = TranscriptState(), self.state.run.head_checkpoint_id
            async for entry in self.client.entries(
                self.session_id, checkpoint_id=head, start_position=run.first_position
            ):
                if entry.turn_id == run.run_id:
                    state.add(entry)
            return state

        self.so_far = await self.store.retry_on_outage(read)

    def begin_call(self, call: Entry) -> None:
        self._begun[call.entry_id] = datetime.now(UTC)
        started = ToolCallStarted(entry_id=call.entry_id, name=call.tool_call.name, arguments=text_of(call))
        self.state.add_event(ExecutionEvent(tool_call_started=started))

    def stop_clock(self, call: Entry) -> None:
        """Notes that a call has returned. Its result may have to wait for those of earlier calls."""
        self._ended[call.entry_id] = datetime.now(UTC)

    async def end_call(self, call: Entry, result: ToolResult) -> None:
        await self.append([self._result(call, result)])

    async def end_calls(self, calls: Sequence[Entry], result: ToolResult) -> None:
        if calls:
            await self.append([self._result(call, result) for call in calls])

    async def close(self) -> None:
        """Appends a failed result for each open tool call, because providers reject a call that has no result."""
        self.state.withdraw_stream()
        await self.flush()
        results = []
        for entry_id, call in self.so_far.open_calls.items():
            was_begun = entry_id in self._begun or entry_id == self.state.run.begun_call
            text = prompts.CANCELLED if was_begun else prompts.NOT_RUN_TURN_OVER
            results.append(self._result(call, ToolResult(text, failed=True)))
        if results:
            await self.append(results)

    def _result(self, call: Entry, result: ToolResult) -> Entry:
        entry, end = result_entry(self.state.run, call, result), self._ended.pop(call.entry_id, datetime.now(UTC))
        self.state.record_steps(trajectory_steps.tool_call(call, entry, self._begun.pop(call.entry_id, end), end))
        text = text_of(entry)
        ended = ToolCallEnded(entry_id=call.entry_id, name=call.tool_call.name, result=text, failed=result.failed)
        self.state.add_event(ExecutionEvent(tool_call_ended=ended))
        return entry

    async def _queue(self, entries: Sequence[Entry]) -> None:
        if not self._deferred:
            await self._append_pending()
        for entry in entries:
            self.so_far.add(entry)
        self.state.queue_append([*self._deferred, *entries])

    async def _append_pending(self) -> None:
        self._deferred = ()
        while request := self.state.run.pending:
            await self.store.commit()
            try:
                head = await self.store.retry_on_outage(lambda: self.client.append(request))
            except wakeline.Aborted:
                await self._rebase_on_new_head()
            else:
                self.state.confirm_append(head.head_position, head.checkpoint_id)

    async def _rebase_on_new_head(self) -> None:
        """Continues after entries that the owner added in mid-turn. Fails in a task: they could dictate the review."""
        retry, run, history = self.store.retry_on_outage, self.state.run, self.client.history
        await retry(self.store.lease.renew)
        if not self.state.is_for_task:
            session = (await retry(lambda: history.GetSession(GetSessionRequest(session_id=self.session_id)))).session
            our_head = ListEntriesRequest(session_id=self.session_id, start_position=run.head_position, page_size=1)
            found = (await retry(lambda: history.ListEntries(our_head))).entries if run.head_position else ()
            if run.head_checkpoint_id == "".join(entry.checkpoint_id for entry in found):
                self.state.rebase_append(session.head_position, session.checkpoint_id)
                return
        raise TurnFailed("SESSION_CHANGED", "Someone else changed the session in mid-turn.")
