"""The same work on either store, through the Agents SDK's `Session` protocol."""

import asyncio
import random
import statistics
import string
import time
import uuid
from collections import defaultdict
from functools import partial

from stdio_rpc import answer

ENTRY_CHARACTERS = 1000


class Wakeline:
    def __init__(self, home, token):
        import wakeline

        self._connect = partial(wakeline.AsyncClient, home=home, token=token)
        self._client, self._own_clients = self._connect(), defaultdict(self._connect)

    def session(self, name, writer=None):
        """A numbered writer has a client of its own, so its appends are batched with no other's."""
        from wakeline.adapters.openai_agents import WakelineSession

        return WakelineSession(name, self._client if writer is None else self._own_clients[writer])

    async def fork(self, source, target):
        from wakeline.history.v1.service_pb2 import ForkSessionRequest

        request = ForkSessionRequest(source_session_id=source.session_id, session_id=target.session_id)
        await self._client.history.ForkSession(request)

    async def get(self, session):
        from wakeline.history.v1.service_pb2 import GetSessionRequest

        await self._client.history.GetSession(GetSessionRequest(session_id=session.session_id))

    def use_floor(self, address):
        import grpc

        self._floor = grpc.aio.insecure_channel(address, [("grpc.enable_http_proxy", 0)]).unary_unary("/floor/Append")

    async def floor(self, _):
        await self._floor(bytes(ENTRY_CHARACTERS))

    async def pages(self, session):
        from wakeline.history.v1.service_pb2 import ListEntriesRequest

        request = ListEntriesRequest(session_id=session.session_id, page_size=1000)
        while token := (await self._client.history.ListEntries(request)).next_page_token:
            request.page_token = token


class Peer:
    def __init__(self, url):
        from sqlalchemy.ext.asyncio import create_async_engine

        # A connection for each writer, so that none waits for the pool.
        self._engine = create_async_engine(url.replace("postgresql:", "postgresql+asyncpg:"), pool_size=64)

    def session(self, name, writer=None, **options):
        from agents.extensions.memory import SQLAlchemySession

        return SQLAlchemySession(name, engine=self._engine, **options)

    async def fork(self, source, target):
        """Copies the session, because the peer cannot fork."""
        await target.add_items(await source.get_items())


class Work:
    """The timed operations. After timing, each checks that the store holds the writes that it acknowledged."""

    def __init__(self, store):
        self._store, self._random = store, random.Random(1)
        self._long = None

    async def append_rate(self, writers, each, apart):
        seconds, _ = await self._append(writers, each, apart)
        return writers * each / seconds

    async def append_latency(self, times):
        _, latencies = await self._append(1, times)
        return statistics.median(latencies)

    async def _append(self, writers, each, apart=False):
        sessions = [self._store.session(uuid.uuid4().hex, number if apart else None) for number in range(writers)]
        written = [self._items(1 + each) for _ in sessions]
        latencies = []

        async def write(session, items):
            for item in items:
                latencies.append(await _milliseconds(session.add_items([item])))

        await asyncio.gather(*(write(session, items[:1]) for session, items in zip(sessions, written, strict=True)))
        latencies.clear()
        writing = (write(session, items[1:]) for session, items in zip(sessions, written, strict=True))
        seconds = await _milliseconds(asyncio.gather(*writing)) / 1000
        assert [await session.get_items() for session in sessions] == written
        return seconds, latencies

    async def fill(self, entries):
        self._long, self._held = self._store.session(uuid.uuid4().hex), self._items(entries)
        for start in range(0, entries, 2):
            await self._long.add_items(self._held[start : start + 2])

    async def read(self, times):
        """Reads the session through a new object each time, so that nothing is cached."""
        name = self._long.session_id
        latency = statistics.median([await _milliseconds(self._store.session(name).get_items()) for _ in range(times)])
        assert await self._store.session(name).get_items() == self._held
        return latency

    async def read_again(self, times):
        """Reads through one object, adding a turn before each read, as an agent's runner does."""
        latencies = []
        for _ in range(times):
            self._held += (turn := self._items(2))
            await self._long.add_items(turn)
            latencies.append(await _milliseconds(self._long.get_items()))
        assert await self._long.get_items() == self._held
        return statistics.median(latencies)

    async def use_floor(self, address):
        self._store.use_floor(address)

    async def only(self, step, times):
        """One of Wakeline's steps alone, to show what bounds the whole."""
        return statistics.median([await _milliseconds(getattr(self._store, step)(self._long)) for _ in range(times)])

    async def fork(self, times):
        forks = [self._store.session(uuid.uuid4().hex) for _ in range(times)]
        latency = statistics.median([await _milliseconds(self._store.fork(self._long, fork)) for fork in forks])
        for fork in forks:
            assert await fork.get_items() == self._held
        return latency

    def _items(self, count):
        """Builds items as the Agents SDK's runner stores them: a user's message, then the model's."""
        return [_item(number, self._text()) for number in range(count)]

    def _text(self):
        return "".join(self._random.choices(f"{string.ascii_lowercase}     ", k=ENTRY_CHARACTERS))


def _item(number, text):
    if number % 2 == 0:
        return {"role": "user", "content": text}
    content = [{"annotations": [], "text": text, "type": "output_text"}]
    return {
        "id": f"msg_{number:048x}",
        "content": content,
        "role": "assistant",
        "status": "completed",
        "type": "message",
    }


async def _milliseconds(awaitable):
    started = time.perf_counter()
    await awaitable
    return (time.perf_counter() - started) * 1000


async def start(kind, *arguments):
    if kind == "wakeline":
        return Work(Wakeline(*arguments))
    peer = Peer(*arguments)
    await peer.session("tables", create_tables=True).get_items()
    return Work(peer)


if __name__ == "__main__":
    answer(start)
