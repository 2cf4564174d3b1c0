"""ASGI middleware that logs each request to the simulated GitHub or model, and applies any matching fault."""

import asyncio
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from wakeline_sandbox.control_types import Effect, Fault
from wakeline_sandbox.github.auth import read_token
from wakeline_sandbox.github.errors import HttpError
from wakeline_sandbox.github.records import App
from wakeline_sandbox.github.urls import API_PREFIX, DOWNLOAD_PREFIX, GRAPHQL_PATH
from wakeline_sandbox.model.provider_api_base import ApiError
from wakeline_sandbox.model.routes import error_body
from wakeline_sandbox.traffic.faults import Faults
from wakeline_sandbox.traffic.request_log import RequestLog

MODEL_PREFIX = "/v1"
MAX_REQUEST_BYTES = 50 << 20


@dataclass
class _BufferedResponse:
    """A buffered HTTP response, so that a fault can act after the request is processed and before it is answered."""

    status: int = 0
    headers: list[tuple[bytes, bytes]] = field(default_factory=list)
    chunks: list[bytes] = field(default_factory=list)

    async def collect(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.status, self.headers = message["status"], message["headers"]
        elif message.get("body"):
            self.chunks.append(message["body"])

    async def send_unfinished(self, send: Send, chunks: list[bytes]) -> None:
        await send({"type": "http.response.start", "status": self.status, "headers": self.headers})
        for chunk in chunks:
            await send({"type": "http.response.body", "body": chunk, "more_body": True})


class Interceptor:
    def __init__(self, app: ASGIApp, github_app: App, faults: Faults, log: RequestLog) -> None:
        self._app = app
        self._github_app = github_app
        self._faults = faults
        self._log = log

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not scope["path"].startswith((f"{API_PREFIX}/", GRAPHQL_PATH, f"{DOWNLOAD_PREFIX}/", f"{MODEL_PREFIX}/")):
            await self._app(scope, receive, send)
            return
        request = Request(scope, receive)
        try:
            body = await _read(request)
        except ClientDisconnect:
            return
        path = "/graphql" if scope["path"] == GRAPHQL_PATH else scope["path"].removeprefix(API_PREFIX)
        installation_id = self._installation_id(request, path)
        if _is_for_model(scope):
            self._log.add_model_request(body)
        fault = self._faults.match(request.method, path, installation_id)
        effect = fault.effect if fault else None
        response = await self._process(scope, body, fault)
        if _is_for_model(scope):
            bill = scope["state"].get("bill") if response.status in (0, 200) else None
            self._log.add_model_exchange(response.status, effect, bill)
        else:
            self._log.add_exchange(
                request,
                path=path,
                installation_id=installation_id,
                body=body,
                fault=effect,
                status=response.status,
                content_type=Headers(raw=response.headers).get("content-type", ""),
                response=b"".join(response.chunks),
            )
        await self._deliver(request, response, effect, send)

    def _installation_id(self, request: Request, path: str) -> int | None:
        if named := re.match(r"/app/installations/(\d{1,18})\b", path):
            return int(named[1])
        grant = read_token(self._github_app, request.headers.get("authorization", ""))
        return grant.installation_id if grant else None

    async def _process(self, scope: Scope, body: bytes, fault: Fault | None) -> _BufferedResponse:
        if len(body) > MAX_REQUEST_BYTES:
            return await _failure(scope, 413, f"A request holds at most {MAX_REQUEST_BYTES} bytes.", {})
        if fault is None:
            return await _run(self._app, scope, body)
        if fault.effect is Effect.REFUSE:
            return await _failure(scope, fault.status, fault.message, fault.headers)
        if fault.effect is Effect.HOLD:
            await self._faults.hold()
        scope["state"]["hide_for"] = fault.hide_for
        response = await _run(self._app, scope, body)
        if fault.effect is Effect.STORE_THEN_FAIL:
            return await _failure(scope, fault.status, fault.message, fault.headers)
        return _BufferedResponse() if fault.effect is Effect.STORE_THEN_DROP else response

    async def _deliver(self, request: Request, response: _BufferedResponse, effect: Effect | None, send: Send) -> None:
        if effect is Effect.STORE_THEN_HOLD:
            await self._faults.hold()
        if effect is Effect.STORE_THEN_DROP:
            await _drop_connection(request)
        elif effect is Effect.BREAK_STREAM:
            whole = b"".join(response.chunks)
            await response.send_unfinished(send, [whole[: len(whole) // 2]])
            await _drop_connection(request)
        else:
            await response.send_unfinished(send, response.chunks)
            await send({"type": "http.response.body"})


def _is_for_model(scope: Scope) -> bool:
    return bool(scope["path"].startswith(MODEL_PREFIX))


async def _read(request: Request) -> bytes:
    """Reads a request body. An oversized body is truncated just past the limit, so the caller can still detect it."""
    body = bytearray()
    async for chunk in request.stream():
        if len(body) <= MAX_REQUEST_BYTES:
            body += chunk
    return bytes(body)


async def _run(app: ASGIApp, scope: Scope, body: bytes) -> _BufferedResponse:
    """Runs a request to completion and buffers the response. As on GitHub, a client disconnect does not cancel it."""
    inbox: asyncio.Queue[Message] = asyncio.Queue()
    inbox.put_nowait({"type": "http.request", "body": body})
    response = _BufferedResponse()
    await app(scope, inbox.get, response.collect)
    return response


async def _failure(scope: Scope, status: int, message: str, headers: Mapping[str, str]) -> _BufferedResponse:
    is_for_model, error = _is_for_model(scope), ApiError(message, status=status)
    content = error_body(scope["path"], error) if is_for_model else HttpError(status, message).body()
    return await _run(JSONResponse(content, status, headers), scope, b"")


async def _drop_connection(request: Request) -> None:
    request.state.transport.close()
    # Returning before the server has seen the connection close would make it send a 500 of its own.
    while (await request.receive())["type"] != "http.disconnect":
        pass
