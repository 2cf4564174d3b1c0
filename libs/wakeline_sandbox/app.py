"""Combines the simulated GitHub, the stand-in model and the control API into one application, and serves it."""

import asyncio
import signal
import socket
import sys
from collections.abc import Callable

import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from wakeline_sandbox.control.routes import Control
from wakeline_sandbox.github import api, html_pages
from wakeline_sandbox.github.api.routing import GitHub
from wakeline_sandbox.github.rate_limits import Limiter
from wakeline_sandbox.github.store import Store
from wakeline_sandbox.github.urls import Site
from wakeline_sandbox.github.webhooks import Webhooks
from wakeline_sandbox.model import routes as model
from wakeline_sandbox.settings import Settings
from wakeline_sandbox.traffic.faults import Faults
from wakeline_sandbox.traffic.interceptor import Interceptor
from wakeline_sandbox.traffic.request_log import RequestLog

GRACE_SECONDS = 5
# Longer than clients keep idle connections, so that only an injected fault can lose a response.
KEEP_ALIVE_SECONDS = 120


def create_app(settings: Settings, store: Store, site: Site, faults: Faults) -> Starlette:
    log = RequestLog()
    webhooks = Webhooks(store, str(settings.webhook_url) if settings.webhook_url else None)
    github = GitHub(store, site, webhooks, Limiter())
    control = Control(github, faults, log)
    app = Starlette(
        routes=[
            Route("/healthz", _healthy),
            control.mount("/_sandbox", settings.token.get_secret_value()),
            *model.ROUTES,
            *api.ROUTES,
            *html_pages.ROUTES,
        ],
        middleware=[Middleware(Interceptor, store.app, faults, log)],
    )
    app.state.github = github
    return app


async def _healthy(_: Request) -> Response:
    return PlainTextResponse("ok\n")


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
