"""Takes requests off the wire, a few at a time.

gRPC tells a message's size only once all of it is in memory. Until its turn, flow control leaves it with its sender.
"""

import asyncio
import weakref
from typing import Any

from wakeline_chassis.errors import InvalidArgument, Overloaded

MAX_CONCURRENT, MAX_CONCURRENT_PER_TENANT = 16, 4
SECONDS = 60


class RequestReader:
    def __init__(self) -> None:
        self._turns = asyncio.Semaphore(MAX_CONCURRENT)
        self._tenants_turns = weakref.WeakValueDictionary[str, asyncio.Semaphore]()

    async def receive(self, tenant: str, context: Any) -> bytes:
        own_turns = self._tenants_turns.get(tenant)
        if own_turns is None:
            own_turns = self._tenants_turns[tenant] = asyncio.Semaphore(MAX_CONCURRENT_PER_TENANT)
        try:
            async with asyncio.timeout(SECONDS), own_turns, self._turns:
                encoded = await context.read()
        except TimeoutError:
            raise Overloaded(f"A request must arrive whole within {SECONDS} seconds.", retry_after=1) from None
        if not isinstance(encoded, bytes):
            raise InvalidArgument({"request": "did not arrive"})
        return encoded
