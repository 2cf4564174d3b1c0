"""Writes conversations of its own: appends, rewinds, forks and deletions, while a watcher follows."""

import asyncio

from tests.chaos.load.retrying_client import RETRY_SECONDS, TRANSIENT
from wakeline.history.v1 import service_pb2 as pb


async def write_a_conversation(me):
    session_id = me.new_id()
    await me.write("history.CreateSession", pb.CreateSessionRequest(session_id=session_id))
    me.made("session", session_id)
    closing_id = me.new_id()
    async with asyncio.TaskGroup() as both:
        both.create_task(_watch(me, session_id, closing_id))
        checkpoints = []
        for _ in range(me.rng.randint(4, 16)):
            await _change(me, session_id, checkpoints)
            await me.think(0.4)
        await _append(me, session_id, [closing_id])
    if me.rng.random() < 0.3:
        await me.write("history.DeleteSession", pb.DeleteSessionRequest(session_id=session_id))


async def _change(me, session_id, checkpoints):
    (change,) = me.rng.choices(["append", "rewind", "fork"], [8, 1, 1] if checkpoints else [1, 0, 0])
    if change == "append":
        checkpoints.append(await _append(me, session_id, [me.new_id() for _ in range(me.rng.randint(1, 3))]))
        return
    at = {"checkpoint_id": me.rng.choice(checkpoints)}
    if change == "rewind":
        await me.write(
            "history.RewindSession", pb.RewindSessionRequest(session_id=session_id, request_id=me.new_id(), **at)
        )
    else:
        fork = pb.ForkSessionRequest(session_id=me.new_id(), source_session_id=session_id, **at)
        await me.write("history.ForkSession", fork)
        await _append(me, fork.session_id, [me.new_id()])


async def _append(me, session_id, entry_ids):
    entries = [
        {"entry_id": each, "kind": "ENTRY_KIND_USER", "parts": [{"text": me.rng.randbytes(40).hex()}]}
        for each in entry_ids
    ]
    request = pb.AppendEntriesRequest(session_id=session_id, entries=entries)
    return (await me.write("history.AppendEntries", request)).checkpoint_id


async def _watch(me, session_id, closing_id):
    request, copy = pb.WatchSessionRequest(session_id=session_id), []
    while True:
        try:
            async for change in me.client.history.WatchSession(request):
                if change.rewound:
                    del copy[change.head_position :]
                copy += [entry.entry_id for entry in change.entries]
                if closing_id in copy:
                    return me.note("watched", session_id=session_id, entry_ids=copy)
                request = pb.WatchSessionRequest(
                    session_id=session_id, after_checkpoint_id=change.checkpoint_id or None
                )
        except TRANSIENT:
            await asyncio.sleep(RETRY_SECONDS)
