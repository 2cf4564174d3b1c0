"""A TCP proxy in front of a test's own PostgreSQL, which records the traffic."""

import asyncio
from contextlib import asynccontextmanager, suppress
from types import SimpleNamespace
from urllib.parse import urlsplit


@asynccontextmanager
async def wiretap(url):
    """Runs the proxy. Like a slow network, it does not tell a client that the server has closed the connection."""
    target, relays = urlsplit(url), []
    tap = SimpleNamespace(sent=bytearray(), received=bytearray())
    # The server ends each exchange by saying that it is ready for a query.
    tap.exchanges = lambda: tap.received.count(b"Z\0\0\0\5")

    async def copy(reader, writer, noted):
        with suppress(ConnectionError):
            while data := await reader.read(2**16):
                writer.write(data)
                noted += data
                # Only a client that says goodbye is hung up on.
                if data == b"X\0\0\0\4":
                    return

    async def relay(from_client, to_client):
        relays.append(asyncio.current_task())
        from_server, to_server = await asyncio.open_connection(target.hostname, target.port)
        answering = asyncio.create_task(copy(from_server, to_client, tap.received))
        try:
            await copy(from_client, to_server, tap.sent)
        finally:
            answering.cancel()
            to_client.close()
            to_server.close()

    async with await asyncio.start_server(relay, "127.0.0.1", 0) as server:
        port = server.sockets[0].getsockname()[1]
        tap.url = url.replace(f":{target.port}/", f":{port}/")
        yield tap
        await asyncio.gather(*relays)
