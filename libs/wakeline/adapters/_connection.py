"""Runs an adapter's plans through either kind of client, from blocking code or from an event loop."""

import asyncio
import importlib
import sys
import threading
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import Future
from contextlib import asynccontextmanager, contextmanager, nullcontext
from types import SimpleNamespace
from typing import Any, TypeVar

from wakeline import _sans_io
from wakeline._client import AsyncClient, Client
from wakeline._sans_io import Plan

T = TypeVar("T")


class FifoLock:
    """A lock that threads and the tasks of any event loop can share. Each holder waits for the one before it."""

    def __init__(self) -> None:
        self._guard = threading.Lock()
        self._last: Future[None] = Future()
        self._last.set_result(None)

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._queued() as previous:
            previous.result()
            yield

    @asynccontextmanager
    async def held_async(self) -> AsyncIterator[None]:
        with self._queued() as previous:
            if not previous.done():
                await asyncio.wrap_future(previous)
            yield

    @contextmanager
    def _queued(self) -> Iterator[Future[None]]:
        released: Future[None] = Future()
        # A running future cannot be cancelled, as it otherwise would be along with a task that waits for it.
        released.set_running_or_notify_cancel()
        with self._guard:
            previous, self._last = self._last, released
        try:
            yield previous
        finally:
            previous.add_done_callback(lambda _: released.set_result(None))


class Connection:
    """Runs plans against session history. An `AsyncClient` batches concurrent appends, and a `Client` uses threads."""

    def __init__(self, client: Client | AsyncClient) -> None:
        if not isinstance(client, Client | AsyncClient):
            raise TypeError(f"Expected a wakeline.Client or a wakeline.AsyncClient, not {type(client).__name__}.")
        self.client = client

    def run(self, plan: Plan[Any, T], lock: FifoLock | None = None) -> T:
        """Returns a plan's result. If a lock is given, it is held while the plan runs."""
        history = self._blocking_history()
        with lock.held() if lock else nullcontext():
            return _sans_io.result(history, _sans_io.emitting(plan))

    async def run_async(self, plan: Plan[Any, T], lock: FifoLock | None = None) -> T:
        if isinstance(self.client, Client):
            return await asyncio.to_thread(self.run, plan, lock)
        async with lock.held_async() if lock else nullcontext():
            return await _sans_io.result_async(self._batching_history, _sans_io.emitting(plan))

    def _blocking_history(self) -> Any:
        if not isinstance(self.client, Client):
            raise TypeError("A blocking call needs a wakeline.Client. With an AsyncClient, use the async methods.")
        return self.client.history

    @property
    def _batching_history(self) -> SimpleNamespace:
        client: Any = self.client
        return SimpleNamespace(**vars(client.history) | {"AppendEntries": client.append})


def current_run_id() -> str:
    """Returns the id of the current OpenTelemetry trace, which is its run's id, or "" if none is being recorded."""
    # The client does not depend on OpenTelemetry, and a program that has not imported it has no trace.
    if "opentelemetry.trace" not in sys.modules:
        return ""
    span = importlib.import_module("opentelemetry.trace").get_current_span().get_span_context()
    return f"{span.trace_id:032x}" if span.is_valid and span.trace_flags.sampled else ""
