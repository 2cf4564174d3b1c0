"""Signs visitors in through an oauth2-proxy that runs beside the console.

The console asks the proxy for each visitor's token, instead of standing behind it. Sign-in then needs no feature of a
gateway, and TLS ends at the console, which reloads a renewed certificate where oauth2-proxy would not.
"""

from urllib.parse import urlencode

import httpx
import structlog
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from wakeline_console.web.visitor_token import forwarded_token

log = structlog.get_logger()

# Longer than a request to the identity provider, which the proxy makes to redeem a code or to refresh a token.
_TIMEOUT_SECONDS = 20
# The steps of signing in. The proxy's other endpoints stay hidden, because `/oauth2/auth` returns the visitor's token.
_SIGN_IN_PATHS = ("/oauth2/start", "/oauth2/callback", "/oauth2/sign_out")
_RELAYED_HEADERS = ("content-type", "location", "set-cookie")
_PROXY_DOWN = "Nobody can sign in, because oauth2-proxy did not answer. Try again in a moment."


class OAuth2ProxyMiddleware:
    def __init__(self, app: ASGIApp, url: str, connections: httpx.AsyncBaseTransport) -> None:
        self._app = app
        self._url = httpx.URL(url)
        # A transport rather than a client, because a client would keep one visitor's cookies for the next.
        self._connections = connections

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        if forwarded_token(request) or scope["path"].startswith("/static/"):
            return await self._app(scope, receive, send)
        try:
            app = await self._app_for(request)
        except httpx.TransportError as error:
            log.warning("oauth2_proxy_unreachable", error=type(error).__name__)
            app = PlainTextResponse(_PROXY_DOWN, 503)
        return await app(scope, receive, send)

    async def _app_for(self, request: Request) -> ASGIApp:
        """Returns what answers the request: a step of signing in, or the console with or without a token."""
        path, query = request.scope["path"], request.scope["query_string"].decode("latin-1")
        target = f"{path}?{query}" if query else path
        if path in _SIGN_IN_PATHS:
            return _relayed(await self._ask_proxy(request, path, request.query_params.multi_items()))
        session = await self._ask_proxy(request, "/oauth2/auth", [])
        if session.is_success:
            return self._signed_in(session)
        # A script cannot follow a redirect to the provider, and a form's content would be lost on the way.
        is_page = request.method == "GET" and "text/html" in request.headers.get("accept", "")
        if is_page and session.status_code == 401:
            return RedirectResponse(f"/oauth2/start?{urlencode({'rd': target})}", 302)
        return self._app

    async def _ask_proxy(self, request: Request, path: str, query: list[tuple[str, str]]) -> httpx.Response:
        response = await self._connections.handle_async_request(
            httpx.Request(
                "GET",
                self._url.copy_with(path=path, params=tuple(query)),
                headers=[(name, value) for name, value in request.headers.raw if name in (b"host", b"cookie")],
                extensions={"timeout": httpx.Timeout(_TIMEOUT_SECONDS).as_dict()},
            )
        )
        await response.aread()
        return response

    def _signed_in(self, session: httpx.Response) -> ASGIApp:
        """Wraps the console, so that it gets the visitor's token and the browser gets any refreshed cookie."""

        async def app(scope: Scope, receive: Receive, send: Send) -> None:
            async def send_with_cookies(message: Message) -> None:
                if message["type"] == "http.response.start":
                    for cookie in session.headers.get_list("set-cookie"):
                        MutableHeaders(scope=message).append("set-cookie", cookie)
                await send(message)

            MutableHeaders(scope=scope)["authorization"] = session.headers.get("authorization", "")
            await self._app(scope, receive, send_with_cookies)

        return app


def _relayed(answer: httpx.Response) -> Response:
    response = Response(answer.content, answer.status_code)
    for name in _RELAYED_HEADERS:
        for value in answer.headers.get_list(name):
            response.headers.append(name, value)
    return response
