"""HTTP and stdio transports to configured MCP servers, with a limit on message size."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress

import anyio
import httpx2
import mcp_types
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp.client import Transport
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage

from wakeline_runtime.isolation.interface import Process

# The size limit of one stdio line or one HTTP response from a configured server.
MAX_MESSAGE_BYTES = 16 * 2**20
_Incoming = SessionMessage | Exception
_Streams = tuple[MemoryObjectReceiveStream[_Incoming], MemoryObjectSendStream[SessionMessage]]

# How long to keep reading after the server exits, because its last output may still be in the pipe.
_DRAIN_SECONDS = 1


@asynccontextmanager
async def over_http(url: str, headers: Mapping[str, str], seconds: float) -> AsyncIterator[Transport]:
    async with httpx2.AsyncClient(
        headers=dict(headers), timeout=seconds, event_hooks={"response": [_limit_response_size]}
    ) as http:
        http.headers["accept-encoding"] = "identity"
        yield streamable_http_client(url, http_client=http, max_sse_event_size=MAX_MESSAGE_BYTES)


async def _limit_response_size(response: httpx2.Response) -> None:
    # Reject compression: the limit counts received bytes, and compressed data could expand to any size.
    if response.headers.get("content-encoding", "identity").lower() != "identity":
        raise httpx2.DecodingError("The server compressed a response, though it was asked not to.")
    if isinstance(response.stream, httpx2.AsyncByteStream):
        response.stream = _SizeLimitedStream(response.stream)


class _SizeLimitedStream(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            if (size := size + len(chunk)) > MAX_MESSAGE_BYTES:
                raise httpx2.ReadError("The server sent a response that passes the size limit.")
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


@asynccontextmanager
async def over_stdio(starting: AbstractAsyncContextManager[Process]) -> AsyncIterator[Transport]:
    async with starting as process:
        yield stdio_transport(process)


@asynccontextmanager
async def stdio_transport(process: Process) -> AsyncIterator[_Streams]:
    """Yields MCP streams over a process's stdin and stdout. The caller remains responsible for ending the process."""
    to_client, incoming = anyio.create_memory_object_stream[_Incoming]()
    outgoing, from_client = anyio.create_memory_object_stream[SessionMessage]()
    waiting: set[mcp_types.RequestId] = set()
    tasks = [
        asyncio.create_task(_read(process, to_client, waiting)),
        asyncio.create_task(_write(process, from_client, to_client, waiting)),
        asyncio.create_task(_close_on_exit(process, to_client)),
    ]
    with to_client, incoming, outgoing, from_client:
        try:
            yield incoming, outgoing
        finally:
            for task in tasks:
                task.cancel()
            # Closing stdin is how MCP asks a server to exit.
            process.stdin.close()
            with anyio.CancelScope(shield=True):
                await asyncio.wait(tasks)


async def _read(
    process: Process, to_client: MemoryObjectSendStream[_Incoming], waiting: set[mcp_types.RequestId]
) -> None:
    with to_client, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError, OSError):
        try:
            async for line in process.stdout:
                if (message := _parse(line)) is None:
                    continue
                if isinstance(message, mcp_types.JSONRPCResponse | mcp_types.JSONRPCError) and message.id is not None:
                    waiting.discard(message.id)
                await to_client.send(SessionMessage(message))
        except ValueError:
            # The oversized message's request id is unknown, so fail every pending request.
            error = mcp_types.ErrorData(
                code=mcp_types.CONNECTION_CLOSED, message="The server sent a message that passes the size limit."
            )
            for request in list(waiting):
                await to_client.send(SessionMessage(mcp_types.JSONRPCError(jsonrpc="2.0", id=request, error=error)))


def _parse(line: bytes) -> mcp_types.JSONRPCMessage | None:
    """Parses a line as JSON-RPC, or returns None. Other output is not logged, because it may contain user text."""
    try:
        return mcp_types.jsonrpc_message_adapter.validate_json(line.decode("utf-8-sig", "replace"), by_name=False)
    except ValueError:
        return None


async def _write(
    process: Process,
    from_client: MemoryObjectReceiveStream[SessionMessage],
    to_client: MemoryObjectSendStream[_Incoming],
    waiting: set[mcp_types.RequestId],
) -> None:
    # uvloop raises RuntimeError for a pipe that has closed.
    with to_client, from_client, suppress(OSError, RuntimeError):
        async for sent in from_client:
            if isinstance(sent.message, mcp_types.JSONRPCRequest):
                waiting.add(sent.message.id)
            process.stdin.write(sent.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")
            await process.stdin.drain()


async def _close_on_exit(process: Process, to_client: MemoryObjectSendStream[_Incoming]) -> None:
    """Closes the incoming stream after the server exits, because its children could keep its stdout open."""
    await process.wait()
    await asyncio.sleep(_DRAIN_SECONDS)
    to_client.close()
