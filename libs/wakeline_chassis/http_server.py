"""A service's HTTP server: health probes, metrics, the service's own routes, and limits on request bodies."""

import asyncio
import contextlib
import math
from collections.abc import Callable, Iterator

import prometheus_client
import uvicorn
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import BaseRoute, Route

from wakeline_chassis.errors import DomainError, Overloaded
from wakeline_chassis.parse_limits import TooManyParts
from wakeline_chassis.settings import Address, HttpSettings
from wakeline_chassis.tls import Certificate
from wakeline_chassis.wakeup import Wakeup

BODY_SECONDS = 60

_HTTP_STATUS = {
    "INVALID_ARGUMENT": 400,
    "FAILED_PRECONDITION": 400,
    "UNAUTHENTICATED": 401,
    "PERMISSION_DENIED": 403,
    "NOT_FOUND": 404,
    "ALREADY_EXISTS": 409,
    "ABORTED": 409,
    "RESOURCE_EXHAUSTED": 429,
    "INTERNAL": 500,
    "UNAVAILABLE": 503,
}


class BodyTooLarge(DomainError):
    status = "INVALID_ARGUMENT"
    reason = "BODY_TOO_LARGE"


class BodyIncomplete(DomainError):
    status = "INVALID_ARGUMENT"
    reason = "BODY_INCOMPLETE"


async def read_body(
    request: Request, max_bytes: int, *, seconds: float = BODY_SECONDS, on_chunk: Callable[[int], None] = lambda _: None
) -> bytes:
    too_large = BodyTooLarge(f"A request may have {max_bytes:,} bytes.")
    if int(request.headers.get("content-length", 0)) > max_bytes:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(seconds):
            async for chunk in request.stream():
                on_chunk(len(chunk))
                body += chunk
                if len(body) > max_bytes:
                    raise too_large
    except (TimeoutError, ClientDisconnect):
        raise BodyIncomplete(f"The body must arrive whole within {seconds:g} seconds.") from None
    return bytes(body)


class ByteBudget:
    """Limits the memory that unauthenticated requests hold. It counts only the bytes received so far."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._held = 0

    @contextlib.contextmanager
    def reserve(self) -> Iterator[Callable[[int], None]]:
        taken = 0

        def take(size: int) -> None:
            nonlocal taken
            if self._held + size > self._limit:
                raise Overloaded(f"Requests that are not yet verified may hold {self._limit:,} bytes.", retry_after=1)
            self._held, taken = self._held + size, taken + size

        try:
            yield take
        finally:
            self._held -= taken


def error_body(error: DomainError) -> dict[str, object]:
    return {"error": {"reason": error.reason, "message": error.message}}


def error_response(error: DomainError) -> Response:
    status = 413 if isinstance(error, BodyTooLarge | TooManyParts) else _HTTP_STATUS[error.status]
    headers = {"retry-after": str(math.ceil(error.retry_after))} if isinstance(error, Overloaded) else {}
    return JSONResponse(error_body(error), status, headers)


class _Uvicorn(uvicorn.Server):
    def __init__(self, config: uvicorn.Config) -> None:
        super().__init__(config)
        self._stop_requested = Wakeup()

    def stop(self) -> None:
        self.should_exit = True
        self._stop_requested.notify()

    async def main_loop(self) -> None:
        """Wakes once a second to refresh the Date header. uvicorn's own loop polls for shutdown ten times a second."""
        while not await self.on_tick(0):
            await self._stop_requested.wait(1)

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Installs no signal handlers, because `Host` handles signals and stops the servers in order."""
        yield


class HttpServer:
    def __init__(self, settings: HttpSettings) -> None:
        self._settings = settings
        self._serving: tuple[_Uvicorn, asyncio.Task[None]] | None = None
        self.ready = False
        self.routes: list[BaseRoute] = [
            Route("/healthz", self._alive),
            Route("/readyz", self._readiness),
            Route("/metrics", self._metrics),
        ]

    def start(self, address: Address) -> None:
        certificate = Certificate.of(self._settings)
        config = uvicorn.Config(
            Starlette(routes=self.routes),
            lifespan="off",
            # The other parser, which uvicorn prefers if it is installed, sets no bound on headers.
            http="h11",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            timeout_graceful_shutdown=math.ceil(self._settings.drain_seconds),
            ssl_context_factory=(lambda *_: certificate.for_http()) if certificate else None,
        )
        config.load()
        server = _Uvicorn(config)
        self._serving = server, asyncio.create_task(server.serve([address.listen()]))

    async def stop(self) -> None:
        self.ready = False
        if self._serving:
            server, serving = self._serving
            server.stop()
            await serving

    async def _alive(self, _: Request) -> Response:
        return PlainTextResponse("alive")

    async def _readiness(self, _: Request) -> Response:
        return PlainTextResponse("ready") if self.ready else PlainTextResponse("not ready", 503)

    async def _metrics(self, request: Request) -> Response:
        # Prometheus scrapes each replica directly. A forwarded request came through an ingress, from outside.
        if "x-forwarded-for" in request.headers or "forwarded" in request.headers:
            return PlainTextResponse("Not Found", 404)
        return Response(prometheus_client.generate_latest(), media_type=prometheus_client.CONTENT_TYPE_LATEST)
