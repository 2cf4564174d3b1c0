"""Refuses requests for unknown host names, and sets headers that let a browser load only the console's files."""

import re
import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from wakeline_console.settings import ConsoleSettings

LOOPBACK = ("localhost", "127.0.0.1", "[::1]")
# Browsers take every name under `.localhost` for this machine, without asking DNS.
_PRIVATE_HOST = re.compile(r"wakeline-[0-9a-f]{24}\.localhost")
_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "cache-control": "no-store",
}
_WRONG_HOST = "The console does not answer to this host. Set WAKELINE_PUBLIC_URL or WAKELINE_ALLOWED_HOSTS."


def host_name(host: str) -> str:
    """Returns a `Host` header without its port."""
    name, colon, port = host.lower().rpartition(":")
    return name if colon and port.isdecimal() else host.lower()


def new_private_host() -> str:
    """Returns a random host name for this machine, to keep a sign-in cookie from other local programs.

    A browser sends a host's cookies to all of its ports, but another program cannot guess this name.
    """
    return f"wakeline-{secrets.token_hex(12)}.localhost"


class SecurityMiddleware:
    def __init__(self, app: ASGIApp, settings: ConsoleSettings) -> None:
        self._app = app
        public = [settings.public_url.host or ""] if settings.public_url else []
        self._hosts = {host_name(host) for host in (*LOOPBACK, *public, *settings.allowed_hosts)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        # Otherwise a web site could point its own name at this address, and read the pages as its own.
        host = host_name(Headers(scope=scope).get("host", ""))
        if not (host in self._hosts or _PRIVATE_HOST.fullmatch(host)):
            await PlainTextResponse(_WRONG_HOST, 421)(scope, receive, send_guarded)
        else:
            # An id may hold a slash, so routes match the path as it was sent.
            await self._app({**scope, "path": scope["raw_path"].decode("latin-1")}, receive, send_guarded)
