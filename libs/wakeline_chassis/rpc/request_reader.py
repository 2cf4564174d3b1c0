"""Limits how many gRPC request bodies are received at once, to bound memory.

gRPC reveals a message's size only once all of it is in memory. Until it is read, flow control keeps it at the sender.
"""

import asyncio
import weakref
from typing import Any

from wakeline_chassis.errors import InvalidArgument, Overloaded

MAX_CONCURRENT, MAX_CONCURRENT_PER_TENANT = 16, 4
SECONDS = 60


class RequestReader:
    def __init__(self) -> None:
        self._slots = asyncio.Semaphore(MAX_CONCURRENT)
        self._tenant_slots = weakref.WeakValueDictionary[str, asyncio.Semaphore]()

    async def receive(self, tenant: str, context: Any) -> bytes:
        tenant_slots = self._tenant_slots.setdefault(tenant, asyncio.Semaphore(MAX_CONCURRENT_PER_TENANT))
        try:
            async with asyncio.timeout(SECONDS), tenant_slots, self._slots:
                encoded = await context.read()
        except TimeoutError:
            raise Overloaded(f"A request must arrive whole within {SECONDS} seconds.", retry_after=1) from None
        if not isinstance(encoded, bytes):
            raise InvalidArgument({"request": "did not arrive"})
        return encoded
