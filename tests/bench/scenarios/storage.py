"""The disk that one long conversation takes, beside its text."""

import asyncio
import random
import string

import wakeline
from tests.bench.langgraph_storage import langgraph_bytes
from tests.bench.measurements import Figure, Result
from tests.bench.platform_and_peers import stored_bytes
from wakeline.adapters.openai_agents import WakelineSession

TURNS, LANGGRAPH_TURNS = 2000, 200


def measure(stage):
    # Random letters, which PostgreSQL cannot compress.
    letters = random.Random(1)
    turns = [["".join(letters.choices(string.ascii_letters, k=1000)) for _ in range(2)] for _ in range(TURNS)]
    platform = stage.platform()
    asyncio.run(_play(platform, turns))
    stored = stored_bytes(platform.status().postgres.url, "session_history")
    yield Result("storage", _megabytes("Wakeline", stored), _text(turns), at_most=2.5)
    few = turns[:LANGGRAPH_TURNS]
    yield Result("storage: LangGraph", _megabytes("LangGraph", langgraph_bytes(stage, few)), _text(few))


async def _play(platform, turns):
    items = [[{"role": "user", "content": asked}, {"role": "assistant", "content": said}] for asked, said in turns]
    async with wakeline.AsyncClient(home=platform.home) as client:
        session = WakelineSession("long", client)
        for turn in items:
            await session.add_items(turn)
        assert await session.get_items() == [item for turn in items for item in turn]


def _text(turns):
    return _megabytes("the text", sum(len(text) for turn in turns for text in turn))


def _megabytes(of, size):
    return Figure(of, "MB", [size / 1e6])
