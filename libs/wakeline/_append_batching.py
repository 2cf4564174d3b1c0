"""Combines concurrent appends into one call, as an RPC costs more than storing an entry, and splits large ones."""

import asyncio
from collections import deque
from typing import Any

from wakeline._entry_text_and_media import batches
from wakeline._errors import InvalidArgument
from wakeline.history.v1.service_pb2 import AppendEntriesRequest, AppendEntriesResponse, BatchAppendEntriesRequest

_MAX_REQUEST_BYTES = 40 * 2**20
_MAX_IN_A_BATCH = 64
_MAX_BATCHED_BYTES = 64 * 1024
# With two, the client fills one batch while the service commits the other.
_BATCHES_IN_FLIGHT = 2

_QueuedAppend = tuple[AppendEntriesRequest, asyncio.Future[AppendEntriesResponse | None]]


def split(whole: AppendEntriesRequest) -> list[AppendEntriesRequest]:
    """Splits an append that has `expected_revision` and is too large for one request. Its state is written last."""
    entries, state = list(batches(whole.entries)), list(batches(whole.state))
    if len(entries) <= 1 and len(state) <= 1 and whole.ByteSize() <= _MAX_REQUEST_BYTES:
        return [whole]
    requests = [AppendEntriesRequest(entries=each) for each in entries]
    requests += [AppendEntriesRequest(state=each) for each in state]
    for revision, request in enumerate(requests, whole.expected_revision):
        request.session_id, request.expected_revision = whole.session_id, revision
    if branch_from := whole.WhichOneof("branch_from"):
        setattr(requests[0], branch_from, getattr(whole, branch_from))
    requests[-1].shared_state.extend(whole.shared_state)
    return requests


class AppendBatcher:
    """Batches concurrent appends. There is no timer: an append waits only while earlier batches are in flight."""

    def __init__(self, stub: Any) -> None:
        self._stub = stub
        self._queue = deque[_QueuedAppend]()
        self._senders: set[asyncio.Task[None]] = set()

    async def append(self, request: AppendEntriesRequest) -> AppendEntriesResponse:
        response = None
        if request.ByteSize() <= _MAX_BATCHED_BYTES:
            outcome: asyncio.Future[AppendEntriesResponse | None] = asyncio.get_running_loop().create_future()
            self._queue.append((request, outcome))
            self._senders = {sender for sender in self._senders if not sender.done()}
            if len(self._senders) < _BATCHES_IN_FLIGHT:
                # Sending runs in a separate task, so that cancelling one caller does not cancel the shared RPC.
                self._senders.add(asyncio.create_task(self._drain()))
            response = await outcome
        # A batch response does not say why an append was refused, so that append is sent again alone to get its error.
        return response or await self._stub.AppendEntries(request)

    async def _drain(self) -> None:
        try:
            while self._queue:
                taken = [self._queue.popleft() for _ in range(min(len(self._queue), _MAX_IN_A_BATCH))]
                if batch := [(request, outcome) for request, outcome in taken if not outcome.cancelled()]:
                    await self._send_and_resolve(batch)
        finally:
            # Closing the channel cancels this task. Release the queued appends, which would otherwise wait forever.
            while self._queue:
                _, outcome = self._queue.popleft()
                if not outcome.done():
                    outcome.set_result(None)

    async def _send_and_resolve(self, batch: list[_QueuedAppend]) -> None:
        responses: list[AppendEntriesResponse | None] = [None] * len(batch)
        try:
            responses = await self._send([request for request, _ in batch])
        except Exception as error:
            for _, outcome in batch:
                if not outcome.done():
                    outcome.set_exception(error)
        finally:
            # This also runs when closing the channel cancels the RPC, so that no caller is left waiting.
            for (_, outcome), response in zip(batch, responses, strict=True):
                if not outcome.done():
                    outcome.set_result(response)

    async def _send(self, requests: list[AppendEntriesRequest]) -> list[AppendEntriesResponse | None]:
        if len(requests) == 1:
            return [await self._stub.AppendEntries(requests[0])]
        try:
            answer = await self._stub.BatchAppendEntries(BatchAppendEntriesRequest(requests=requests))
        except InvalidArgument:
            return [None] * len(requests)
        return [outcome.response if outcome.HasField("response") else None for outcome in answer.outcomes]
