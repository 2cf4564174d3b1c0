"""The disk that one long conversation takes, beside its text: the whole schema, and apart from it the search index."""

import asyncio

import wakeline
from tests.bench.conversations import conversation, megabytes, real_conversation, text_size
from tests.bench.measurements import Result
from tests.bench.platform_and_peers import stored_bytes, wait_until_indexed
from wakeline.adapters.openai_agents import WakelineSession

TURNS = 2000


def measure(stage):
    for name, turns, target in (
        ("storage", real_conversation(TURNS), 1),
        ("storage: random", conversation(TURNS), 2.5),
    ):
        with stage.platform() as platform:
            asyncio.run(_play(platform, turns))
            wait_until_indexed(url := platform.status().postgres.url)
            whole, index = (stored_bytes(url, "session_history", like) for like in ("%", "search%"))
        yield Result(name, megabytes("Wakeline", whole - index), text_size(turns), at_most=target)
        yield Result(f"{name}, the search index", megabytes("the index", index), text_size(turns))


async def _play(platform, turns):
    items = [[{"role": "user", "content": asked}, {"role": "assistant", "content": said}] for asked, said in turns]
    async with wakeline.AsyncClient(home=platform.home) as client:
        session = WakelineSession("long", client)
        for turn in items:
            await session.add_items(turn)
        assert await session.get_items() == [item for turn in items for item in turn]
