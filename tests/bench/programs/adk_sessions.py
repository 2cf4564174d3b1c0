"""Loads an ADK session and appends events to it, as a runner does in each turn."""

import statistics
import time

from google.adk.events import Event
from google.adk.sessions import DatabaseSessionService
from google.genai import types
from stdio_rpc import answer

import wakeline
from wakeline.adapters.adk import WakelineSessionService

KEY = {"app_name": "bench", "user_id": "ann", "session_id": "conversation"}


class Sessions:
    def __init__(self, store, address):
        self.client = wakeline.AsyncClient(home=address) if store == "wakeline" else None
        if self.client:
            self.service = WakelineSessionService(self.client)
        else:
            self.service = DatabaseSessionService(address.replace("://", "+asyncpg://", 1))

    async def play(self, turns, cold=False):
        """Returns the median milliseconds of a load, of an append, and of a turn's load and two appends."""
        times = {"load": [], "append": [], "turn": []}

        async def timed(part, call):
            started = time.perf_counter()
            result = await call
            times[part].append(1000 * (time.perf_counter() - started))
            return result

        for prompt, reply in turns:
            if cold and self.client:
                # A copy of the client has its connection but not its cache.
                self.service = WakelineSessionService(self.client._copy())
            session = await timed("load", self.service.get_session(**KEY))
            for author, role, text in (("user", "user", prompt), ("assistant", "model", reply)):
                event = Event(
                    author=author, invocation_id="turn", content=types.Content(role=role, parts=[{"text": text}])
                )
                await timed("append", self.service.append_event(session, event))
            times["turn"].append(times["load"][-1] + sum(times["append"][-2:]))
        return {part: statistics.median(each) for part, each in times.items()}

    async def texts(self):
        return [event.content.parts[0].text for event in (await self.service.get_session(**KEY)).events]


async def start(store, address):
    sessions = Sessions(store, address)
    await sessions.service.create_session(**KEY)
    return sessions


answer(start)
