"""Sends 1 KB appends at a fixed rate. No call waits for an earlier one, so a slow server does not slow the load."""

import asyncio
import random
import time
import uuid

from stdio_rpc import answer

import wakeline
from wakeline.history.v1 import service_pb2 as pb

SESSIONS = [f"session-{number}" for number in range(16)]


class Offering:
    def __init__(self):
        self.client = wakeline.AsyncClient(limit_wait=0)
        self.random = random.Random(0)
        self.acknowledged = 0

    async def begin(self, rate, evenly):
        self.milliseconds, self.refused, self.is_over = [], 0, False
        self.offers = asyncio.create_task(self._offer(rate, evenly))

    async def end(self, after):
        await asyncio.sleep(after)
        self.is_over = True
        seconds = await self.offers
        self.acknowledged += len(self.milliseconds)
        return {"seconds": seconds, "milliseconds": self.milliseconds, "refused": self.refused}

    async def unstored(self):
        """Counts the acknowledged appends that are missing from their sessions."""
        # Until a limited tenant may call again.
        await asyncio.sleep(1)
        return self.acknowledged - sum([session.head_position async for session in self.client.sessions()])

    async def _offer(self, rate, evenly):
        started = due = time.perf_counter()
        async with asyncio.TaskGroup() as calls:
            while not self.is_over:
                calls.create_task(self._append())
                due += 1 / rate if evenly else self.random.expovariate(rate)
                await asyncio.sleep(due - time.perf_counter())
        return time.perf_counter() - started

    async def _append(self):
        entry = {
            "entry_id": uuid.uuid4().hex,
            "kind": "ENTRY_KIND_USER",
            "parts": [{"text": self.random.randbytes(512).hex()}],
        }
        request = pb.AppendEntriesRequest(session_id=self.random.choice(SESSIONS), entries=[entry])
        started = time.perf_counter()
        try:
            await self.client.history.AppendEntries(request)
        except wakeline.ResourceExhausted:
            self.refused += 1
        else:
            self.milliseconds.append((time.perf_counter() - started) * 1000)


async def start():
    offering = Offering()
    for session_id in SESSIONS:
        await offering.client.history.CreateSession(pb.CreateSessionRequest(session_id=session_id))
    return offering


answer(start)
