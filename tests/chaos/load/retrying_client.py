"""One client of the load. It retries a call until it gets a response, as the docs advise, and logs the response."""

import asyncio
import itertools
import random
from contextlib import suppress

import wakeline
from tests.chaos.client_log import ClientLog, plain

TRANSIENT = (wakeline.Unavailable, wakeline.DeadlineExceeded, wakeline.ResourceExhausted)
RETRY_SECONDS = 0.3
# For a first attempt. It is shorter than a pause, so a paused replica wakes to a call that another has answered since.
CALL_SECONDS = 3


class RetryingClient:
    def __init__(self, crowd, tenant, user, job, role="member"):
        self.crowd, self.tenant = crowd, tenant
        # Every name begins with its tenant's, so a row that strays says where it came from.
        self.user = f"{tenant}-{user}"
        self.name = f"{self.user}-{job}"
        self.rng = random.Random(f"{crowd.seed} {self.name}")
        self.token = crowd.cluster.token(tenant, self.user, role)
        self.client = crowd.client.with_token(self.token)
        self.note = ClientLog(crowd.folder / f"{self.name}.jsonl", tenant=tenant, user=self.user).note
        self.rounds = 0
        self._numbers = itertools.count(1)

    def new_id(self):
        return f"{self.name}-{next(self._numbers)}"

    def made(self, kind, row_id):
        self.crowd.rows.append((self.tenant, kind, row_id))

    async def think(self, seconds):
        """Pauses for about the given time, or until the load ends."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self.crowd.ending.wait(), self.rng.uniform(0, 2 * seconds))

    async def ask(self, method, request):
        stub, name = method.split(".")
        seconds = itertools.count(CALL_SECONDS, CALL_SECONDS)
        while True:
            try:
                return await getattr(getattr(self.client, stub), name)(request, timeout=next(seconds))
            except TRANSIENT:
                await asyncio.sleep(RETRY_SECONDS)

    async def write(self, method, request):
        response = await self.ask(method, request)
        self.note(method.partition(".")[2], request=plain(request), response=plain(response))
        return response
