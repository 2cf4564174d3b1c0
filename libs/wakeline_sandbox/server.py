"""Runs the sandbox's ASGI application with uvicorn."""

import asyncio
import signal
import socket
import sys
from collections.abc import Callable

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

GRACE_SECONDS = 5
# Longer than clients keep idle connections, so that only an injected fault can lose a response.
KEEP_ALIVE_SECONDS = 120


class _Protocol(H11Protocol):
    """An HTTP protocol that exposes the transport to each request, because ASGI cannot drop a connection."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.app_state = {**self.app_state, "transport": transport}


def serve(app: ASGIApp, listener: socket.socket, *, announcement: str, before_stop: Callable[[], None]) -> None:
    """Serves until SIGTERM or SIGINT, then lets the requests in flight finish."""

    class Server(uvicorn.Server):
        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            before_stop()
            await super().shutdown(sockets)

    server = Server(
        uvicorn.Config(
            app,
            http=_Protocol,
            ws="none",
            lifespan="off",
            log_level="warning",
            proxy_headers=False,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=GRACE_SECONDS,
        )
    )
    # uvicorn raises the signal again after it has stopped. Left to the default, that would not exit with 0.
    for stop in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stop, server.handle_exit)
    sys.stdout.write(f"{announcement}\n")
    sys.stdout.flush()
    server.run([listener])
