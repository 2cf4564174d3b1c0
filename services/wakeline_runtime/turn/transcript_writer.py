"""What a turn writes to its session.

Entries are committed to the runtime's own database first, with their steps and events, and appended from there.
So an answer or a result that has been paid for outlives an outage and a crash, and a replica that has lost its lease
can append nothing but what its successor would have.
"""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from datetime import UTC, datetime

import wakeline
from wakeline._entries import text_of
from wakeline.history.v1.entry_pb2 import Entry
from wakeline.history.v1.service_pb2 import AppendEntriesRequest, GetSessionRequest, ListEntriesRequest
from wakeline.runtime.v1.execution_pb2 import ExecutionEvent, ToolCallEnded, ToolCallStarted
from wakeline_runtime import prompts
from wakeline_runtime.errors import TurnFailed
from wakeline_runtime.tools.interface import ToolResult
from wakeline_runtime.transcript import entries as transcript
from wakeline_runtime.transcript import trajectory_steps
from wakeline_runtime.transcript.entries import Standing
from wakeline_runtime.turn.store import Ledger

# How long a reply waits for the result of its first call, so that one append serves both.
_WAIT_SECONDS = 0.05
# With any result, so much is far within what one append may hold.
_MAX_WAITING_BYTES = 64 * 2**10


class Journal:
    def __init__(self, ledger: Ledger, client: wakeline.AsyncClient) -> None:
        self.ledger = ledger
        # It acts as the execution's owner.
        self.client = client
        self.session_id = ledger.execution.session_id
        self.standing = Standing()
        self._begun: dict[str, datetime] = {}
        self._appending = asyncio.Lock()
        # They are pending, and no replica has tried to append them, so more may still join them.
        self._waiting: Sequence[Entry] = ()

    @property
    def has_task(self) -> bool:
        return bool(self.ledger.execution.task_id) and self.ledger.run.number == 1

    async def append(self, entries: Sequence[Entry]) -> None:
        """Whatever the ledger has noted commits with them."""
        async with self._appending:
            await self._make_pending(entries)
            await self._send()

    async def append_soon(self, entries: Sequence[Entry]) -> None:
        """They are committed now, and may reach the session with the next entries. Follow it with `catching_up`."""
        # A task's tools publish, which a turn must not do before it knows that its session is as it left it.
        if self.has_task or sum(entry.ByteSize() for entry in entries) > _MAX_WAITING_BYTES:
            return await self.append(entries)
        async with self._appending:
            await self._send()
            await self._make_pending(entries)
            self._waiting = entries
            return await self.ledger.commit()

    async def catch_up(self) -> None:
        async with self._appending:
            await self._send()

    @asynccontextmanager
    async def catching_up(self) -> AsyncIterator[None]:
        """The session catches up meanwhile, unless the block is quick."""

        async def soon() -> None:
            await asyncio.sleep(_WAIT_SECONDS)
            await self.catch_up()

        task = asyncio.create_task(soon())
        try:
            yield
            if self._appending.locked():
                # Cut short, it would be finished by the next append, whose step would commit before its entry.
                await asyncio.wait([task])
        finally:
            task.cancel()
            # What it could not send stays pending, so the next append meets the same refusal.
            await asyncio.gather(task, return_exceptions=True)

    async def take_over(self) -> None:
        """Goes on from where another replica left off, having first moved the head from under it."""
        run = self.ledger.run
        self.ledger.withdraw_stream()
        await self.append([transcript.of_takeover(run)])

        async def read() -> Standing:
            standing, head = Standing(), self.ledger.run.head_checkpoint_id
            async for entry in self.client.entries(
                self.session_id, checkpoint_id=head, start_position=run.first_position
            ):
                if entry.turn_id == run.run_id:
                    standing.add(entry)
            return standing

        self.standing = await self.ledger.retry_on_outage(read)

    def begin_call(self, call: Entry) -> None:
        self._begun[call.entry_id] = datetime.now(UTC)
        started = ToolCallStarted(entry_id=call.entry_id, name=call.tool_call.name, arguments=text_of(call))
        self.ledger.tell(ExecutionEvent(tool_call_started=started))

    async def end_call(self, call: Entry, result: ToolResult) -> None:
        await self.append([self._result(call, result)])

    async def end_calls(self, calls: Sequence[Entry], result: ToolResult) -> None:
        if calls:
            await self.append([self._result(call, result) for call in calls])

    async def close(self) -> None:
        """Answers each call that is still open, so that the transcript is one that any provider takes."""
        self.ledger.withdraw_stream()
        await self.catch_up()
        results = []
        for entry_id, call in self.standing.open_calls.items():
            was_begun = entry_id in self._begun or entry_id == self.ledger.run.begun_call
            text = prompts.CANCELLED if was_begun else prompts.NOT_RUN_TURN_OVER
            results.append(self._result(call, ToolResult(text, failed=True)))
        if results:
            await self.append(results)

    def _result(self, call: Entry, result: ToolResult) -> Entry:
        entry, now = transcript.of_result(self.ledger.run, call, result), datetime.now(UTC)
        self.ledger.record(steps=[trajectory_steps.tool_call(call, entry, self._begun.pop(call.entry_id, now), now)])
        text = text_of(entry)
        ended = ToolCallEnded(entry_id=call.entry_id, name=call.tool_call.name, result=text, failed=result.failed)
        self.ledger.tell(ExecutionEvent(tool_call_ended=ended))
        return entry

    async def _make_pending(self, entries: Sequence[Entry]) -> None:
        if not self._waiting:
            await self._send()
        for entry in entries:
            self.standing.add(entry)
        self.ledger.change(pending=self._at_the_head([*self._waiting, *entries]), open_message="")

    def _at_the_head(self, entries: Sequence[Entry]) -> AppendEntriesRequest:
        run = self.ledger.run
        return AppendEntriesRequest(
            session_id=self.session_id,
            entries=entries,
            expected_head_position=run.head_position,
            expected_checkpoint_id=run.head_checkpoint_id,
        )

    async def _send(self) -> None:
        ledger, self._waiting = self.ledger, ()
        while request := ledger.run.pending:
            await ledger.commit()
            try:
                head = await ledger.retry_on_outage(lambda: self.client.append(request))
            except wakeline.Aborted:
                await self._follow_the_head()
                ledger.change(pending=self._at_the_head(request.entries))
            else:
                ledger.change(pending=None, head_position=head.head_position, head_checkpoint_id=head.checkpoint_id)

    async def _follow_the_head(self) -> None:
        """Its owner may add to a conversation in mid-turn, but not to a task's: they could dictate the review."""
        ledger, run, history = self.ledger, self.ledger.run, self.client.history
        await ledger.retry_on_outage(ledger.lease.renew)
        if not self.has_task:
            now = await ledger.retry_on_outage(
                lambda: history.GetSession(GetSessionRequest(session_id=self.session_id))
            )
            ours = ListEntriesRequest(session_id=self.session_id, start_position=run.head_position, page_size=1)
            there = (
                (await ledger.retry_on_outage(lambda: history.ListEntries(ours))).entries if run.head_position else ()
            )
            if run.head_checkpoint_id == "".join(entry.checkpoint_id for entry in there):
                ledger.change(head_position=now.session.head_position, head_checkpoint_id=now.session.checkpoint_id)
                return
        raise TurnFailed("SESSION_CHANGED", "Someone else changed the session in mid-turn.")
