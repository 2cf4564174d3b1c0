"""The disk that one long conversation takes, beside its text."""

import asyncio

import wakeline
from tests.bench.conversations import conversation, megabytes, text_size
from tests.bench.measurements import Result
from tests.bench.platform_and_peers import stored_bytes
from wakeline.adapters.openai_agents import WakelineSession

TURNS = 2000


def measure(stage):
    turns = conversation(TURNS)
    platform = stage.platform()
    asyncio.run(_play(platform, turns))
    stored = stored_bytes(platform.status().postgres.url, "session_history")
    yield Result("storage", megabytes("Wakeline", stored), text_size(turns), at_most=2.5)


async def _play(platform, turns):
    items = [[{"role": "user", "content": asked}, {"role": "assistant", "content": said}] for asked, said in turns]
    async with wakeline.AsyncClient(home=platform.home) as client:
        session = WakelineSession("long", client)
        for turn in items:
            await session.add_items(turn)
        assert await session.get_items() == [item for turn in items for item in turn]
