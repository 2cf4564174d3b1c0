"""Batches one tenant's concurrent writes into a single transaction."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from wakeline_chassis.database.database import Database
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.errors import DomainError, Overloaded, Unavailable
from wakeline_chassis.identity.caller import service_caller

W = TypeVar("W")
R = TypeVar("R")

_MAX_GROUP_BYTES = 4 * 2**20
# A larger write commits alone: it gains nothing from batching, and would delay the small ones behind it.
_MAX_SHARED_BYTES = 2**20


@dataclass(frozen=True, slots=True)
class _Waiting(Generic[W, R]):
    write: W
    size: int
    outcome: asyncio.Future[R]


class GroupCommit(Generic[W, R]):
    """Commits writes in groups, with no timer: a lone write starts at once, and those that arrive meanwhile go next.

    `apply` returns a result or an error for each write, in order. Its transaction sees the whole tenant, so it must
    check each write's own caller. It may be given a write again, and so must not modify it. With `optimistic`, it runs
    through `Database.run_optimistically`.
    """

    def __init__(
        self,
        database: Database,
        apply: Callable[[Transaction, Sequence[W]], Awaitable[Sequence[R | DomainError]]],
        *,
        max_shared_bytes: int = _MAX_SHARED_BYTES,
        optimistic: bool = False,
    ) -> None:
        self._max_shared_bytes = max_shared_bytes
        self._run = database.run_optimistically if optimistic else database.run
        self._apply = apply
        # Admission bounds a tenant's calls in flight, and with them its queue.
        self._queues: dict[str, deque[_Waiting[W, R]]] = {}
        self._committers: set[asyncio.Task[None]] = set()

    async def submit(self, tenant: str, write: W, *, size: int) -> R:
        """Queues a write, and returns its result after the commit. The write is atomic even if cancelled."""
        waiting: _Waiting[W, R] = _Waiting(write, size, asyncio.get_running_loop().create_future())
        if size > self._max_shared_bytes:
            await self._commit(tenant, [waiting])
        elif tenant in self._queues:
            self._queues[tenant].append(waiting)
        else:
            self._queues[tenant] = deque([waiting])
            # A separate task, so that one caller's disconnecting does not roll back the others' writes.
            committer = asyncio.create_task(self._drain(tenant))
            self._committers.add(committer)
            committer.add_done_callback(self._committers.discard)
        return await waiting.outcome

    async def close(self) -> None:
        for committer in self._committers:
            committer.cancel()
        await asyncio.gather(*self._committers, return_exceptions=True)

    async def _drain(self, tenant: str) -> None:
        try:
            while group := _next_group(self._queues[tenant]):
                await self._commit(tenant, group)
        finally:
            del self._queues[tenant]

    async def _commit(self, tenant: str, group: Sequence[_Waiting[W, R]]) -> None:
        outcomes: Sequence[R | Exception]
        try:
            outcomes = await self._run(service_caller(tenant), self._apply, [waiting.write for waiting in group])
        except Exception as error:
            if len(group) > 1 and not isinstance(error, Unavailable | Overloaded):
                # One write broke the transaction. Retrying each alone fails only that one.
                for waiting in group:
                    await self._commit(tenant, [waiting])
                return
            outcomes = [error] * len(group)
        for waiting, outcome in zip(group, outcomes, strict=True):
            if waiting.outcome.cancelled():
                continue
            if isinstance(outcome, Exception):
                waiting.outcome.set_exception(outcome)
            else:
                waiting.outcome.set_result(outcome)


def _next_group(queue: deque[_Waiting[W, R]]) -> list[_Waiting[W, R]]:
    group, size = [], 0
    while queue and size < _MAX_GROUP_BYTES:
        waiting = queue.popleft()
        if not waiting.outcome.cancelled():
            group.append(waiting)
            size += waiting.size
    return group
