"""Uses each part of the client against a platform. It runs in environments that have no other part of Wakeline.

The arguments are modules to import first, such as an agent framework's.
"""

import asyncio
import importlib
import pkgutil
import sys
import uuid


def use_blocking_client(wakeline, session_id):
    from wakeline.history.v1 import service_pb2 as history
    from wakeline.history.v1.entry_pb2 import ENTRY_KIND_USER, Entry, Part
    from wakeline.history.v1.rendering_pb2 import CONTEXT_FORMAT_CHAT_COMPLETIONS

    with wakeline.Client() as client:
        client.history.CreateSession(history.CreateSessionRequest(session_id=session_id))
        entry = Entry(entry_id="first", kind=ENTRY_KIND_USER, parts=[Part(text="Hello")])
        client.history.AppendEntries(history.AppendEntriesRequest(session_id=session_id, entries=[entry]))
        request = history.RenderContextRequest(session_id=session_id, format=CONTEXT_FORMAT_CHAT_COMPLETIONS)
        context = client.render(request)
        assert context.arguments()["messages"] == [{"role": "user", "content": "Hello"}], context

        with wakeline.Recorder(client) as run, run.model_call("Hello") as call, call.attempt() as attempt:
            attempt.answered("Hi", input_tokens=3, output_tokens=2)
        stored = client.explain.run(run.run_id).run
        assert stored.usage.total.value == 5, stored


async def use_async_client(wakeline, session_id):
    from wakeline.history.v1.service_pb2 import GetSessionRequest

    async with wakeline.AsyncClient() as client:
        assert [entry.parts[0].text async for entry in client.entries(session_id)] == ["Hello"]
        requests = (GetSessionRequest(session_id=each) for each in ("missing", ""))
        missing, invalid = await asyncio.gather(*map(client.history.GetSession, requests), return_exceptions=True)
    assert (type(missing), missing.reason) == (wakeline.NotFound, "SESSION_NOT_FOUND")
    assert (type(invalid), list(invalid.fields)) == (wakeline.InvalidArgument, ["session_id"])


def main():
    for name in sys.argv[1:]:
        importlib.import_module(name)
    wakeline = importlib.import_module("wakeline")
    for module in pkgutil.walk_packages(wakeline.__path__, "wakeline."):
        if not module.name.startswith("wakeline.adapters."):
            importlib.import_module(module.name)
    session_id = uuid.uuid4().hex
    use_blocking_client(wakeline, session_id)
    asyncio.run(use_async_client(wakeline, session_id))


main()
