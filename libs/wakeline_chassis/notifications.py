"""Tells watchers when what they watch may have changed."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from wakeline_chassis.database.database import Database
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.errors import Overloaded, Unavailable
from wakeline_chassis.identity.caller import service_caller
from wakeline_chassis.wakeup import Wakeup

# How late a watcher hears of a write on another replica. NOTIFY would put a global lock into every commit.
_LOOK_SECONDS = 0.25

# Reads, for each of some ids, a number that grows with every change.
Revisions = Callable[[Transaction, Sequence[str]], Awaitable[Mapping[str, int]]]


@dataclass(eq=False, slots=True)
class Subscription:
    # Of the subject, when its watcher last read it.
    revision: int = 0
    wakeup: Wakeup = field(default_factory=Wakeup)


class ChangeNotifier:
    """A write on this replica wakes its watchers at once. For the others, one query looks at all of a tenant's."""

    def __init__(self, database: Database, revisions: Revisions) -> None:
        self._database = database
        self._revisions = revisions
        self._watched: dict[str, dict[str, set[Subscription]]] = {}
        self._lookers: set[asyncio.Task[None]] = set()

    def announce(self, tenant: str, subject: str) -> None:
        for subscription in self._watched.get(tenant, {}).get(subject, ()):
            subscription.wakeup.notify()

    @contextlib.contextmanager
    def subscribe(self, tenant: str, subject: str) -> Iterator[Subscription]:
        if tenant not in self._watched:
            self._watched[tenant] = {}
            looker = asyncio.create_task(self._look_while_watched(tenant))
            self._lookers.add(looker)
            looker.add_done_callback(self._lookers.discard)
        watched, subscription = self._watched[tenant], Subscription()
        watched.setdefault(subject, set()).add(subscription)
        try:
            yield subscription
        finally:
            watched[subject].remove(subscription)
            if not watched[subject]:
                del watched[subject]

    async def close(self) -> None:
        for looker in self._lookers:
            looker.cancel()
        await asyncio.gather(*self._lookers, return_exceptions=True)

    async def _look_while_watched(self, tenant: str) -> None:
        watched = self._watched[tenant]
        try:
            while watched:
                with contextlib.suppress(Unavailable, Overloaded):
                    subjects = list(watched)
                    async with self._database.transaction(service_caller(tenant), during_erasure=True) as tx:
                        revisions = await self._revisions(tx, subjects)
                    for subject in subjects:
                        for subscription in watched.get(subject, ()):
                            # One that is gone was erased, which is news too.
                            if subject not in revisions or subscription.revision < revisions[subject]:
                                subscription.wakeup.notify()
                await asyncio.sleep(_LOOK_SECONDS)
        finally:
            del self._watched[tenant]
