"""Launches agents, follows their events, resumes them, and stops them or deletes their sessions in mid-turn."""

import asyncio

from tests.chaos.client_log import plain
from tests.chaos.load.retrying_client import RETRY_SECONDS, TRANSIENT
from tests.chaos.settings import TENANTS
from wakeline.history.v1.service_pb2 import DeleteSessionRequest, ForkSessionRequest
from wakeline.runtime.v1 import service_pb2 as pb


async def talk_to_an_agent(me):
    launched = await _launch(me)
    execution_id, session_id = launched.execution_id, launched.session_id
    for _ in range(me.rng.randrange(3)):
        await _resume(me, execution_id)
    last = await _follow(me, execution_id)

    ending = me.rng.choice(["stop", "delete", "fork", "leave"])
    if ending == "fork":
        fork = ForkSessionRequest(session_id=me.new_id(), source_session_id=session_id)
        await me.write("history.ForkSession", fork)
        continued = await _launch(me, session_id=fork.session_id, base={"end_when_idle": True})
        await _follow(me, continued.execution_id)
    elif ending != "leave":
        await _resume(me, execution_id)
        await me.think(0.1)
        if ending == "stop":
            await me.write("runtime.Stop", pb.StopRequest(execution_id=execution_id))
        else:
            await me.write("history.DeleteSession", DeleteSessionRequest(session_id=session_id))
        await _follow(me, execution_id, after=last, until_idle=False)
    await me.think(2)


async def _launch(me, **more):
    request = pb.LaunchRequest(execution_id=me.new_id(), profile=TENANTS[me.tenant], prompt=_prompt(me), **more)
    launched = await me.write("runtime.Launch", request)
    me.made("execution", launched.execution_id)
    return launched


async def _resume(me, execution_id):
    await me.write(
        "runtime.Resume", pb.ResumeRequest(execution_id=execution_id, input_id=me.new_id(), prompt=_prompt(me))
    )


def _prompt(me):
    """No two are alike, because the model's bills are told apart by it."""
    return f"{me.new_id()} asks{' again' * me.rng.randrange(50)}."


async def _follow(me, execution_id, after=0, until_idle=True):
    """Returns the last sequence that it heard."""
    heard = []
    while True:
        last = heard[-1].sequence if heard else after
        request = pb.SubscribeEventsRequest(execution_id=execution_id, after_sequence=last, until_idle=until_idle)
        try:
            async for response in me.client.runtime.SubscribeEvents(request):
                heard.append(response.event)
        except TRANSIENT:
            await asyncio.sleep(RETRY_SECONDS)
        else:
            me.note("heard", execution_id=execution_id, after=after, events=list(map(plain, heard)))
            return heard[-1].sequence if heard else after
