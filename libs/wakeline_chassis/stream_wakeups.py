"""Wakes streaming calls when the session or execution that they watch may have changed, on any replica."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from wakeline_chassis.database.database import Database
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.errors import Overloaded, Unavailable
from wakeline_chassis.identity.caller import service_caller
from wakeline_chassis.wakeup import Wakeup

# How often to poll for other replicas' writes. NOTIFY is not used, as it would add a global lock to every commit.
_POLL_SECONDS = 0.25

# Returns the revision of each given id: a number that grows with every change.
Revisions = Callable[[Transaction, Sequence[str]], Awaitable[Mapping[str, int]]]


@dataclass(eq=False, slots=True)
class Subscription:
    # The subject's revision when the watcher last read it.
    revision: int = 0
    wakeup: Wakeup = field(default_factory=Wakeup)


class ChangeNotifier:
    """Wakes watchers at once for this replica's writes, and polls for other replicas' with one query per tenant."""

    def __init__(self, database: Database, revisions: Revisions) -> None:
        self._database = database
        self._revisions = revisions
        self._watched: dict[str, dict[str, set[Subscription]]] = {}
        self._pollers: set[asyncio.Task[None]] = set()

    def announce(self, tenant: str, subject: str) -> None:
        for subscription in self._watched.get(tenant, {}).get(subject, ()):
            subscription.wakeup.notify()

    @contextlib.contextmanager
    def subscribe(self, tenant: str, subject: str) -> Iterator[Subscription]:
        if tenant not in self._watched:
            self._watched[tenant] = {}
            poller = asyncio.create_task(self._poll_while_watched(tenant))
            self._pollers.add(poller)
            poller.add_done_callback(self._pollers.discard)
        watched, subscription = self._watched[tenant], Subscription()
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
