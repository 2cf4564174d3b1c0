"""Wakes streaming calls when the session or execution that they watch may have changed, on any replica."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from wakeline_chassis.database.database import Database
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.errors import Overloaded, Unavailable
from wakeline_chassis.events.wakeups import ReplicaWakeups
from wakeline_chassis.identity.caller import service_caller
from wakeline_chassis.wakeup import Wakeup

# Polling finds the changes whose wakeups were lost, and those that nobody announces, such as an erasure's.
_POLL_SECONDS = 0.25

# Returns the revision of each given id: a number that grows with every change.
Revisions = Callable[[Transaction, Sequence[str]], Awaitable[Mapping[str, int]]]


@dataclass(eq=False, slots=True)
class Subscription:
    wakeup: Wakeup
    # The subject's revision when the watcher last read it.
    revision: int = 0


class ChangeNotifier:
    """Wakes the watchers of one kind of change when a replica announces it, or one query per tenant finds it."""

    def __init__(self, database: Database, wakeups: ReplicaWakeups, kind: str, revisions: Revisions) -> None:
        self._database = database
        self._wakeups = wakeups
        self._kind = kind
        self._revisions = revisions
        self._watched: dict[str, dict[str, set[Subscription]]] = {}
        self._pollers: set[asyncio.Task[None]] = set()

    def announce(self, tenant: str, subject: str) -> None:
        self._wakeups.announce(self._kind, tenant, subject)

    @contextlib.contextmanager
    def subscribe(self, tenant: str, subject: str) -> Iterator[Subscription]:
        if tenant not in self._watched:
            self._watched[tenant] = {}
            poller = asyncio.create_task(self._poll_while_watched(tenant))
            self._pollers.add(poller)
            poller.add_done_callback(self._pollers.discard)
        with self._wakeups.listen(self._kind, tenant, subject) as wakeup:
            watched, subscription = self._watched[tenant], Subscription(wakeup)
            watched.setdefault(subject, set()).add(subscription)
            try:
                yield subscription
            finally:
                watched[subject].remove(subscription)
                if not watched[subject]:
                    del watched[subject]

    async def close(self) -> None:
        for poller in self._pollers:
            poller.cancel()
        await asyncio.gather(*self._pollers, return_exceptions=True)

    async def _poll_while_watched(self, tenant: str) -> None:
        watched = self._watched[tenant]
        try:
            while watched:
                with contextlib.suppress(Unavailable, Overloaded):
                    subjects = list(watched)
                    async with self._database.transaction(service_caller(tenant), during_erasure=True) as tx:
                        revisions = await self._revisions(tx, subjects)
                    for subject in subjects:
                        for subscription in watched.get(subject, ()):
                            # A missing subject was erased, which its watchers must learn too.
                            if subject not in revisions or subscription.revision < revisions[subject]:
                                subscription.wakeup.notify()
                await asyncio.sleep(_POLL_SECONDS)
        finally:
            del self._watched[tenant]
